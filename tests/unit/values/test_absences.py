"""A person's last day away, in their own time zone."""

import time
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest

from sayso.core.people.absences import in_words, last_day, read_until

DAYS = [
    ("UTC", "2030-01-31", "2030-02-01T00:00Z"),
    ("America/Los_Angeles", "2030-01-31", "2030-02-01T08:00Z"),
    ("America/Los_Angeles", "2030-03-10", "2030-03-11T07:00Z"),  # A day of 23 hours.
    ("America/Los_Angeles", "2030-11-03", "2030-11-04T08:00Z"),  # A day of 25 hours.
    ("America/Santiago", "2024-09-07", "2024-09-08T04:00Z"),  # The clocks skip midnight.
    ("America/Santiago", "2024-04-06", "2024-04-07T04:00Z"),  # The last hour comes twice.
    ("America/Havana", "2024-11-02", "2024-11-03T04:00Z"),  # Midnight comes twice.
    ("Pacific/Kiritimati", "2030-01-31", "2030-01-31T10:00Z"),
]


@pytest.mark.parametrize(("zone", "day", "end"), DAYS)
def test_a_day_lasts_to_its_end_in_its_zone_and_reads_back_as_that_day(zone, day, end):
    until = read_until(f"{day}[{zone}]", UTC).astimezone(UTC)
    assert until == datetime.fromisoformat(end)
    assert str(last_day(until, ZoneInfo(zone))) == day


@pytest.mark.parametrize(("zone", "day", "end"), DAYS)
def test_a_command_reads_a_day_in_the_machines_zone(monkeypatch, request, zone, day, end):
    request.addfinalizer(lambda: (monkeypatch.undo(), time.tzset()))
    monkeypatch.setenv("TZ", zone)
    time.tzset()
    until = read_until(day, None)
    assert (until, str(last_day(until, None))) == (datetime.fromisoformat(end), day)


@pytest.mark.parametrize(
    ("given", "end"),
    [
        (date(2030, 1, 31), "2030-02-01T00:00Z"),
        ("2030-01-31[-08:00]", "2030-02-01T08:00Z"),
        ("2030-01-31T17:00[Asia/Tokyo]", "2030-01-31T08:00Z"),
        ("2030-01-31T17:00-08:00", "2030-02-01T01:00Z"),
        (datetime(2030, 11, 3, 1, 30, fold=1, tzinfo=ZoneInfo("US/Pacific")), "2030-11-03T09:30Z"),
    ],
)
def test_a_caller_may_give_an_offset_or_a_time_and_a_bare_day_ends_in_utc(given, end):
    assert read_until(given, UTC).astimezone(UTC) == datetime.fromisoformat(end)


@pytest.mark.parametrize("zone", ["Mars/Olympus", "", "America", "../etc", "+25:00"])
def test_an_unknown_zone_is_refused(zone):
    with pytest.raises(ValueError, match="is not a time zone"):
        read_until(f"2030-01-31[{zone}]", UTC)


def test_an_end_that_is_not_the_readers_midnight_is_given_as_a_time():
    until = datetime(2030, 2, 1, tzinfo=UTC)
    assert in_words(until, UTC) == "the end of 31 Jan 2030"
    assert in_words(until, ZoneInfo("America/Los_Angeles")) == "31 Jan 2030, 16:00 PST"
