"""Durations as people write and read them. Inside Sayso a duration is a number of seconds."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator, WithJsonSchema

from sayso.core.limits import MAX_TIMEOUT_SECONDS

_UNITS = {
    name: seconds
    for seconds, names in {
        0.001: "ms millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for name in names.split()
}
# A year counts as 366 days, so that "7y" never erases before seven years are over.
_YEARS = dict.fromkeys(("y", "yr", "yrs", "year", "years"), 366 * 86400.0)
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
DURATION_PATTERN = rf"^({_NUMBER}|({_NUMBER} ?({'|'.join(_UNITS)})(,? )?)+)$"
"""The usual ways to write a duration, for the OpenAPI document."""
_PART = re.compile(rf"({_NUMBER})\s*([a-z]+)(?:\s*,\s+|\s*)")


def parse_duration(value: object) -> float:
    """Read `300`, `90s`, `1h30m` or `3 days` as seconds, above zero and at most 365 days."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, str):
        seconds = _read(value.strip().lower())
    else:
        seconds = value if isinstance(value, int | float) and not isinstance(value, bool) else None
    if seconds is None:
        raise ValueError(f"{value!r} is not a duration; write one like 300, 90s, 1h30m or 3 days")
    if not seconds > 0:
        raise ValueError(f"a duration must be above zero, not {value!r}")
    if seconds > MAX_TIMEOUT_SECONDS:
        raise ValueError(f"{value!r} is over the limit of 365 days")
    return float(seconds)


def parse_retention(value: object) -> float:
    """Read `90d` or `7 years` as seconds. Erasing cannot be undone, so no unit is guessed."""
    text = value.strip().lower() if isinstance(value, str) else ""
    units = {unit for _, unit in _PART.findall(text)}
    if "m" in units:
        raise ValueError(f"{value!r} could be months or minutes; write one like 180d or 30min")
    seconds = _read(text, _UNITS | _YEARS) if units else None
    if seconds is None:
        raise ValueError(f"{value!r} is not a duration with its unit; write one like 90d or 7y")
    if not 0 < seconds <= 100 * _YEARS["y"]:
        raise ValueError(f"{value!r} must be above zero, and at most 100 years")
    return seconds


def _read(text: str, units: Mapping[str, float] = _UNITS) -> float | None:
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not text or len(text) > 100 or _PART.sub("", text):
        return None
    parts = _PART.findall(text)
    if any(unit not in units for _, unit in parts):
        return None
    return sum(float(number) * units[unit] for number, unit in parts)


def format_duration(seconds: float) -> str:
    """Write a duration in its two largest units, as in `2d 3h`."""
    left = max(0, round(seconds))
    parts: list[str] = []
    for unit in "dhms":
        count, left = divmod(left, int(_UNITS[unit]))
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0s"


Duration = Annotated[
    float,
    BeforeValidator(parse_duration),
    WithJsonSchema({"type": ["number", "string"], "examples": [300, "1h30m", "3 days"]}),
]
