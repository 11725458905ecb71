"""How the inbox draws a model's Markdown, Sayso's own messages, and rates."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from sayso.core.masking.masks import MASK
from sayso.web.formatting import ago, clock, message, percent
from sayso.web.markdown import drawn


def test_markdown_is_drawn_and_can_neither_link_nor_load_nor_hide():
    html = drawn(
        f"# Done\n\n**Paid** with {MASK} and {MASK}.\u202e <script>x</script> &#x202e;\n\n"
        "- [our site](https://evil.example) ![logo](https://evil.example/a.png)\n\n"
        "[note]: https://hidden.example\n\n| a |\n|--:|\n| 1 |"
    )
    assert set(re.findall(r"<(\w+)([^>]*)>", html)) == {
        (tag, "")
        for tag in [
            "h3",
            "p",
            "strong",
            "mark",
            "ul",
            "li",
            "table",
            "thead",
            "tbody",
            "tr",
            "th",
            "td",
        ]
    }
    for kept in (f"{MASK} and {MASK}.", "our site (https://evil.example)", "hidden.example"):
        assert kept in html
    assert "\u202e" not in html


@pytest.mark.parametrize(
    "text", ["Paid order_id A-1 - twice.", '{"a": "*b*"}', "C:\\dir\\_x", MASK, "*a* " * 9000]
)
def test_text_that_is_no_markdown_or_too_long_stays_as_it_is(text):
    assert drawn(text) is None


def test_drawing_changes_no_figure_and_loses_no_word():
    html = drawn("1. 2*3*4 in __init__.py\n5. **Done**")
    assert "2*3*4 in __init__.py" in html and '<li value="5"><strong>' in html
    assert drawn("| a |\n|---|\n| 1 | OWES 900 |") is None


def test_backticks_in_a_message_become_code():
    assert message("Run `sayso <x>` now") == "Run <code>sayso &lt;x&gt;</code> now"


@pytest.mark.parametrize(
    ("share", "shown"), [(10 / 17, "59%"), (0.999, "99%"), (1, "100%"), (0.001, "1%"), (0, "0%")]
)
def test_a_rate_is_rounded_but_never_to_all_or_none(share, shown):
    assert percent(share) == shown


def test_a_time_from_another_of_the_viewers_days_is_given_by_its_date():
    now = datetime(2027, 1, 31, 21, 40, tzinfo=ZoneInfo("America/Los_Angeles"))
    times = [now.astimezone(UTC) - timedelta(hours=hours) for hours in (21, 22, 47)]
    assert [ago(at, now) or clock(at, now) for at in times] == [
        "21h ago",
        "30 Jan, 23:40 PST",
        "29 Jan, 22:40 PST",
    ]
