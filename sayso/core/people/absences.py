"""When an absence ends: reading a person's last day, and saying it back to them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

from sayso.core.wording.text import shorten

# RFC 9557 writes a time zone or an offset in brackets after a time.
_WITH_ZONE = re.compile(r"([^\[]*)\[(.*)\]")


def read_until(until: object, zone: tzinfo | None) -> datetime:
    """Read a day, which lasts to its end in `zone`, or a time with its offset.

    A text may name its own zone, as in `2030-01-31[Asia/Tokyo]` or `2030-01-31T17:00[-08:00]`. A
    `zone` of None is this machine's, and is also the zone of a time that gives none.
    """
    named = _WITH_ZONE.fullmatch(until) if isinstance(until, str) else None
    if named:
        until, zone = named[1], _zone(named[2])
    with suppress(ValueError, OverflowError):
        if isinstance(until, str):
            is_day = len(until) <= len("2030-01-31")
            until = date.fromisoformat(until) if is_day else datetime.fromisoformat(until)
        if type(until) is date:
            return _at(datetime.combine(until + timedelta(days=1), time()), zone)
        if isinstance(until, datetime) and (until.tzinfo or named or zone is None):
            return _at(until, until.tzinfo or zone)
    raise ValueError(
        "The end of an absence must be a day such as 2030-01-31, or a time with its zone such as "
        "2030-01-31T17:00Z."
    )


def last_day(until: datetime, zone: tzinfo | None) -> date | None:
    """Return the day that ends at `until` in this zone, or None if no day ends just then."""
    with suppress(OverflowError):
        day = (until.astimezone(UTC) - timedelta.resolution).astimezone(zone).date()
        return day if day != until.astimezone(zone).date() else None
    return None


def in_words(until: datetime, zone: tzinfo | None) -> str:
    """Word an absence's end for "until", as in "the end of 31 Jan 2030"."""
    if day := last_day(until, zone):
        return f"the end of {day.day} {day:%b %Y}"
    local = until.astimezone(zone)
    return f"{local.day} {local:%b %Y, %H:%M %Z}"


def _at(wall: datetime, zone: tzinfo | None) -> datetime:
    """Return the moment of a wall-clock time. Where clocks skip midnight, that is the skip."""
    return datetime.fromtimestamp(wall.replace(tzinfo=zone).timestamp(), UTC).astimezone(zone)


def _zone(name: str) -> tzinfo:
    with suppress(ValueError):
        return datetime.strptime(name, "%z").tzinfo or UTC
    try:
        return ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        raise ValueError(
            f"{shorten(name, 60)!r} is not a time zone such as America/Los_Angeles, or an offset "
            "such as -08:00."
        ) from None
