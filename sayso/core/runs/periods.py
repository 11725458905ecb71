"""Reading the `since` and `until` that narrow a list to a period."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from sayso.core.errors import Fault, Invalid
from sayso.core.wording.text import shorten

_DAYS_AGO = {"today": 0, "yesterday": 1}


class Period(NamedTuple):
    """The times from `since`, up to but not including `until`. Either end may be open."""

    since: datetime | None = None
    until: datetime | None = None


def read_period(since: str | None, until: str | None, now: datetime, zone: tzinfo | None) -> Period:
    """Read two ends, each an ISO 8601 time or date, "today" or "yesterday".

    A day counts whole at either end. Days, and times with no offset, are in `zone`, where None is
    this machine's. Raises `Invalid`.
    """

    def read(field: str, text: str | None, days_on: int) -> datetime | None:
        if not (text := (text or "").strip()):
            return None
        try:
            day = _day(text, now.astimezone(zone).date())
            at = datetime.combine(day, time()) if day else datetime.fromisoformat(text)
            at += timedelta(days=days_on if day else 0)
            return (at if at.tzinfo else at.replace(tzinfo=zone)).astimezone(UTC)
        except (ValueError, OverflowError):
            forms = "a day such as 2027-01-31 or yesterday, or a time such as 2027-01-31T09:00Z"
            message = f"{shorten(text, 40)!r} is not a usable date. Give {forms}."
            raise Invalid.of(Fault("date", field, message)) from None

    first, end = read("since", since, 0), read("until", until, 1)
    if first and end and first >= end:
        raise Invalid.of(Fault("order", "", "The period must start before it ends."))
    return Period(first, end)


def _day(text: str, today: date) -> date | None:
    if text.casefold() in _DAYS_AGO:
        return today - timedelta(days=_DAYS_AGO[text.casefold()])
    try:
        return date.fromisoformat(text)
    except ValueError:
        return None
