import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.core.wording.durations import format_duration, parse_duration


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        (300, 300),
        (0.5, 0.5),
        ("300", 300),
        ("90s", 90),
        ("1h30m", 5400),
        ("1h 30m", 5400),
        ("3 days", 259_200),
        ("1 Day, 2 hours", 93_600),
        (" 1.5h ", 5400),
        ("3\xa0days", 259_200),
        ("250ms", 0.25),
        ("2w", 1_209_600),
        ("365d", 31_536_000),
    ],
)
def test_durations_read_as_people_write_them(written, seconds):
    assert parse_duration(written) == seconds


@pytest.mark.parametrize(
    "written", ["", "soon", "3 dys", "1h30", "1,5h", "1:30", "-5s", "1 month", True, None, [1]]
)
def test_an_unclear_duration_is_refused_with_examples(written):
    with pytest.raises(ValueError, match="like 300, 90s, 1h30m or 3 days"):
        parse_duration(written)


@pytest.mark.parametrize("written", [0, -1, "0s", float("nan")])
def test_a_duration_is_above_zero(written):
    with pytest.raises(ValueError, match="above zero"):
        parse_duration(written)


@pytest.mark.parametrize("written", ["366d", float("inf"), 10**400])
def test_a_duration_is_at_most_a_year(written):
    with pytest.raises(ValueError, match="365 days"):
        parse_duration(written)


@pytest.mark.parametrize(
    ("seconds", "shown"), [(-3, "0s"), (90, "1m 30s"), (86_400, "1d"), (183_659, "2d 3h")]
)
def test_a_duration_shows_its_two_largest_units(seconds, shown):
    assert format_duration(seconds) == shown


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 365 * 86_400))
def test_a_shown_duration_reads_back_as_nearly_the_same_and_never_more(seconds):
    assert seconds * 0.95 <= parse_duration(format_duration(seconds)) <= seconds
