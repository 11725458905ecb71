"""Timelines have words in place of JSON, for events as they are stored."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.core.runs.event_words import event_in_words
from sayso.core.wording.text import call_summary, shorten
from sayso.core.wording.values import in_words

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("ab é\n,", max_size=8),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text("ab", min_size=1), inner),
    max_leaves=12,
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('["Red", "Blue"]', "Red, Blue"),
        ('{"price": 19.90, "ok": true, "note": null}', "price: 19.90, ok: yes, note: none"),
        (
            '{"lines": [{"a": 1, "b": 2}, {"a": 3}], "tags": []}',
            "lines: (a: 1, b: 2; a: 3), tags: none",
        ),
        ('{"to": "x, amount: 5", "id": "7", "a": ""}', "to: “x, amount: 5”, id: “7”, a: “”"),
        ('{"command": "ls\\nrm x"}', "command: ls ↵ rm x"),
        ('["[\\"Red\\", \\"Blue\\"]"]', "(Red, Blue)"),
        ('{"name": "Jos\\u00e9", "city": "Os…', "name: José, city: Os…"),
    ],
)
def test_json_reads_as_words(text, words):
    assert in_words(text) == words


@pytest.mark.parametrize("text", ["Done.", "[ERROR] no", "[1] and [2]", "[1 2]", '{"a": 1', "[]]"])
def test_other_text_is_left_alone(text):
    assert in_words(text) == text


@given(st.dictionaries(st.text("ab", min_size=1), VALUES), st.integers(3, 200))
def test_no_json_is_left_wherever_it_was_cut(value, length):
    result = in_words(shorten(json.dumps(value), length))
    call = event_in_words("request.opened", f"Call: {call_summary('pay', value)}", {})
    assert not set(result + call) & set('{}[]"=\\')


@given(st.text('{}[]",:=\\ a1t…', max_size=14))
def test_any_text_can_be_shown(text):
    assert bool(in_words(text)) == bool(text)


@pytest.mark.parametrize(
    ("kind", "summary", "data", "words"),
    [
        (
            "call.assessed",
            'Allowed: pay(to="a)b", sum=3) (mode auto)',
            {},
            "Allowed: pay (to: “a)b”, sum: 3) (mode auto)",
        ),
        (
            "decision.accepted",
            'ben edited the call to pay(tags=["x"]) and approved via api',
            {"edited": True},
            "ben edited the call to pay (tags: (x)) and approved via api",
        ),
        ("decision.accepted", "ben approved via api: f(x=1)", {}, "ben approved via api: f(x=1)"),
        (
            "decision.accepted",
            'ben replied via api: {"cost_centre": 120, "gl": "Travel"}',
            {"answer": '{"cost_centre": 120, "gl": "Travel"}', "titles": {"gl": "GL account"}},
            "ben replied via api: Cost centre: 120, GL account: Travel",
        ),
        (
            "call.succeeded",
            'find returned: {"id": "A1"}',
            {"result": '{"id": "A1"}'},
            "find returned: id: A1",
        ),
        (
            "decision.refused",
            "Ignored reassign from eve: to: name someone other than eve.",
            {"action": "reassign", "by": "eve"},
            "A reassignment from eve was not accepted. Name someone other than eve.",
        ),
        (
            "decision.refused",
            "Ignored reply from eve: cost_centre: that is closed; value: too late",
            {"action": "reply", "by": "eve"},
            "A reply from eve was not accepted. Cost centre: that is closed; Too late",
        ),
    ],
)
def test_an_event_reads_in_the_pages_words(kind, summary, data, words):
    assert event_in_words(kind, summary, data) == words


def test_the_line_for_an_edit_of_a_long_order_is_short_and_keeps_its_end():
    about = call_summary("order", {"lines": [{"sku": f"S{n}", "qty": 1} for n in range(5000)]})
    summary = f"ben edited the call to {about} and approved"
    words = event_in_words("decision.accepted", summary, {"edited": True})
    assert words.startswith("ben edited the call to order (lines: (sku: S0, qty: 1; sku: S1")
    assert words.endswith("…) and approved") and len(words) < 200
