"""An edit sets only what it changes, at any depth, whichever kind of tool gets it."""

import copy
import json
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from sayso import tool
from sayso.client.edits import edited
from sayso.core.json.exact import read_json, write_json
from sayso.core.masking.unmasking import unmask


class Part(BaseModel):
    id: str
    price: Decimal = Decimal("1.50")
    qty: int = 1


class Line(Part):
    parts: list[Part] = []


@tool
def order(lines: list[Line]) -> None: ...


@st.composite
def edits(draw, depth=2, prefix=""):
    """Draw the items that a caller sent, and those that it would have sent to get the edit."""
    sent, wanted = [], []
    for n in range(draw(st.integers(0, 30 if depth == 2 else 3))):
        item = {"id": f"{prefix}{n}"}
        item |= draw(st.sampled_from([{}, {"qty": 1}, {"price": read_json("19.90")}]))
        new = item | draw(st.sampled_from([{}, {}, {"qty": 7}]))
        if depth > 1 and (inner := draw(edits(depth - 1, f"{n}.")))[0]:
            item["parts"], new["parts"] = inner
        sent.append(item)
        wanted += [new] * draw(st.sampled_from([1, 1, 1, 0]))
    return sent, draw(st.permutations(wanted)) if draw(st.booleans()) else wanted


def as_a_client_sends(value):
    """Most clients read 19.90 as a float, and send it back as 19.9."""
    return json.loads(write_json(value))


def set_fields(lines):
    return repr([line.model_dump(exclude_unset=True) for line in lines])


@settings(max_examples=40, deadline=None)
@given(edits())
def test_untouched_values_keep_their_digits_and_unset_fields_stay_unset(both):
    sent, wanted = ({"lines": lines} for lines in both)
    before, after = order.validate(sent), order.validate(wanted)
    expected = order.values(after, wanted)["lines"]

    # MCP and external tools get this JSON.
    restored = unmask(as_a_client_sends(after), copy.deepcopy(before), before)
    assert write_json(restored) == write_json(after)

    reading = order.edit(before, sent, restored)
    assert set_fields(order.values(reading.canonical, reading.sent)["lines"]) == set_fields(
        expected
    )

    gated = edited(order.values(before, sent)["lines"], before["lines"], restored["lines"])
    assert set_fields(gated) == set_fields(expected)
