"""Reading numbers, dates and JSON as people type them. Each function raises `Invalid`."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo
from typing import Any, cast

from sayso.core.errors import Invalid
from sayso.core.json.strict import parse_json
from sayso.core.limits import MAX_NUMBER_CHARS, check_shape

_NUMBER = re.compile(
    r"(?P<sign>[-+]?)"
    r"(?P<whole>[1-9]\d{0,2}(?P<between>[,. '_])(?:\d{2,3}(?P=between))*\d{3}|\d*)"
    r"(?:(?P<point>[.,])(?P<part>\d*))?(?P<exponent>[eE][-+]?\d+)?"
)
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SIGNS = str.maketrans("\u2212\u2019\u066b", "-'.")
# A string in plain quotes, or else one in the curly quotes that a phone's keyboard types.
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?|[“”„]((?:[^“”„"\\]|\\.)*+)[“”"]', re.DOTALL)


def number(text: str, *, whole: bool = False) -> float:
    """Read a number such as `.5`, `1,5` or `1,200.50`, and keep its digits.

    `1,200` is 1200 in London and 1.2 in Berlin, so it is refused unless the number must be `whole`.
    """
    if len(text := text.strip()) > MAX_NUMBER_CHARS:
        raise Invalid(f"A number may have at most {MAX_NUMBER_CHARS:,} characters.")
    # NFKC would turn 5² into 52, so only spaces, signs and true digits are made plain.
    plain = "".join(
        str(unicodedata.decimal(char, " " if char.isspace() else char))
        for char in text.translate(_SIGNS)
    )
    if _EITHER_WAY.fullmatch(plain):
        large, small = re.sub("[.,]", "", plain), plain.replace(",", ".")
        if ("." if whole else ",") in plain:
            other = "" if whole else f" or {small}"
            raise Invalid(f"That can be read in two ways. Write {large}{other}.")
        return cast(float, json_value((large if whole else small).lstrip("+")))
    found = _NUMBER.fullmatch(plain)
    if not (found and (found["whole"] or found["part"])) or (
        found["point"] and found["point"] == found["between"]
    ):
        raise Invalid(
            f"Write a {'whole number, such as 120' if whole else 'number, such as 99.5'}."
        )
    digits = re.sub(r"\D", "", found["whole"]).lstrip("0") or "0"
    part = f".{found['part']}" if found["part"] else ""
    if whole and part.strip(".0"):
        raise Invalid("Write a whole number, such as 120.")
    written = f"{found['sign'].strip('+')}{digits}{part * (not whole)}{found['exponent'] or ''}"
    return cast(float, json_value(written))


def json_value(text: str) -> Any:
    """Read JSON under the same rules as the body of a request to the API."""
    straight = _STRING.sub(lambda each: each[0] if each[1] is None else f'"{each[1]}"', text)
    check_shape(value := parse_json(straight, "This text"), "This text")
    return value


def day(text: str) -> str:
    with suppress(ValueError):
        return date.fromisoformat(text.strip()).isoformat()
    raise Invalid("Write a date, such as 2027-01-31.")


def time_of_day(text: str) -> str:
    with suppress(ValueError):
        return time.fromisoformat(re.sub(r"^(?=\d:)", "0", text.strip())).isoformat()
    raise Invalid("Write a time, such as 09:30.")


def moment(text: str, zone: tzinfo | None, like: Any) -> str:
    """Read a date and time in `zone`, and write it with the UTC offset of the value `like`.

    If `like` has no offset, the result has none. A `zone` of None is this machine's.
    """
    try:
        typed = datetime.fromisoformat(text.strip())
        old = datetime.fromisoformat(like) if isinstance(like, str) else None
        if typed.tzinfo or (old and not old.tzinfo):
            return typed.isoformat()
        local = typed.replace(tzinfo=zone).astimezone(UTC).astimezone(zone)
        written = local.astimezone(old.tzinfo) if old else local
    except (ValueError, OverflowError):
        raise Invalid("Write a date and time, such as 2027-01-31 09:30.") from None
    if local.replace(tzinfo=None) != typed:
        raise Invalid("The clocks go forward then, so that time does not exist.")
    return written.isoformat().replace("+00:00", "Z")


def for_control(kind: str, value: Any, zone: tzinfo | None) -> str | None:
    """Write a "date", "time" or "date-time" for a browser's control. None if it does not fit."""
    with suppress(ValueError, TypeError, OverflowError):
        if kind == "date":
            return value if date.fromisoformat(value).isoformat() == value else None
        at: time | datetime
        if kind == "time":
            at = time.fromisoformat(value)
        elif (at := datetime.fromisoformat(value)).tzinfo:
            at = at.astimezone(zone).replace(tzinfo=None)
        return None if at.tzinfo else at.isoformat(timespec="seconds").removesuffix(":00")
    return None
