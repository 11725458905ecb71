from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from sayso.core.errors import Invalid
from sayso.core.runs.periods import read_period

NOW = datetime(2027, 3, 16, 4, 40, tzinfo=UTC)  # The evening of the 15th in Los Angeles.
LOS_ANGELES = ZoneInfo("America/Los_Angeles")


def hours(since, until):
    return [at and f"{at:%d %H}" for at in read_period(since, until, NOW, LOS_ANGELES)]


def test_a_day_is_the_whole_local_day_even_when_the_clocks_change():
    assert hours("2027-03-14", "2027-03-14") == ["14 08", "15 07"]
    assert hours("yesterday", "Yesterday") == ["14 08", "15 07"]
    assert hours("", "today") == [None, "16 07"]


def test_a_time_is_local_unless_it_has_an_offset():
    assert hours("2027-03-15 09:00", "2027-03-15T20:00Z") == ["15 16", "15 20"]


@pytest.mark.parametrize("until", ["31/01/2027", "2027-02-30", "9999-12-31", "soon"])
def test_a_bad_date_is_refused_by_name(until):
    with pytest.raises(Invalid, match=f"until: '{until}' is not a usable date"):
        hours(None, until)


def test_a_period_that_ends_before_it_starts_is_refused():
    with pytest.raises(Invalid, match="must start before it ends"):
        hours("today", "yesterday")
