"""The edit form's way from arguments to text and back, and how values are shown."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from sayso.core.arguments import fields
from sayso.core.errors import Fault
from sayso.core.masking.masks import MASK
from sayso.core.requests.revisions import changes
from sayso.core.wording.text import visible_json
from sayso.web.formatting import lines_of

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.floats(-1e308, 1e308),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


class Address(BaseModel):
    city: str
    floor: int | None = None


class Parcel(BaseModel):
    to: Address
    weight: float
    fragile: bool = False
    note: str | None = None
    tags: list[str] = []


PARCEL = {"to": {"city": "Oslo", "floor": 3}, "weight": 1.5, "fragile": False, "note": "Hi"}


def edit(arguments, schema, **typed):
    form = fields.fields_for(arguments, schema)
    texts = fields.texts_for(form, arguments)
    texts |= {f.name: typed[f.path[-1]] for f in form if f.path[-1] in typed}
    # What a browser does to text, and what the page does about it.
    sent = {n: t.replace("\r", "\n").replace("\0", "\ufffd") for n, t in texts.items()}
    edited, faults = fields.apply(form, arguments, sent)
    return edited, {f.label: faults[f.name] for f in form if f.name in faults}


@settings(max_examples=60, deadline=None)
@given(st.dictionaries(st.sampled_from([*Parcel.model_fields, "other"]), VALUES))
def test_an_untouched_form_gives_back_exactly_what_it_was_given(arguments):
    for schema in (None, Parcel.model_json_schema()):
        edited, faults = edit(arguments, schema)
        assert (json.dumps(edited), faults) == (json.dumps(arguments), {})
    assert json.dumps(fields.parse(visible_json(arguments, 2))) == json.dumps(arguments)


def test_the_schema_chooses_each_field_and_its_type():
    typed = {"city": "12", "floor": "", "weight": "2", "fragile": "true", "note": ""}
    edited, _ = edit(PARCEL, Parcel.model_json_schema(), tags='["a"]', **typed)
    wanted = {"to": {"city": "12", "floor": None}, "weight": 2, "fragile": True, "note": None}
    assert json.dumps(edited) == json.dumps({**wanted, "tags": ["a"]})


@pytest.mark.parametrize("text", ["", "NaN", "1e999", "1,5", "true", '"2"', "9" * 5000])
def test_a_number_field_takes_only_a_number(text):
    assert list(edit(PARCEL, Parcel.model_json_schema(), weight=text)[1]) == ["weight"]


@pytest.mark.parametrize("text", ["[1,", '{"a": 1, "a": 2}', '1, "b": 2', '"\\ud800"', "[" * 9999])
def test_a_json_field_takes_only_json_with_one_meaning(text):
    assert "This text" in edit(PARCEL, Parcel.model_json_schema(), tags=text)[1]["tags"]


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": 3, "required": "a"},
        {"$ref": "#"},
        {"properties": {"a": {"$ref": "other.json"}, "b": True}},
        {"properties": {"a": {"type": [[]], "enum": 1, "anyOf": [1]}}},
    ],
)
def test_a_schema_that_makes_no_sense_still_gives_a_form(schema):
    assert edit({"a": 1, "b": MASK}, schema, a="2") == ({"a": 2, "b": MASK}, {})


def test_a_refusal_marks_the_fields_that_it_names():
    form = fields.fields_for(PARCEL, Parcel.model_json_schema())
    places = {
        "to.city": "too short",
        "tags.0": "not text",
        "": "tags: only words",
        "tagsx": "other",
    }
    faults = fields.marked([Fault("invalid", *place) for place in places.items()], form)
    marked = {field.label: faults[field.name] for field in form if field.name in faults}
    assert marked == {"to.city": "too short", "tags": "tags.0: not text"}


def test_a_difference_tells_types_and_lines_apart():
    before = {"a": 1, "b": "500", "c": {"d": "x\ny"}, "gone": None, "same": [1]}
    after = {"a": True, "b": 500, "c": {"d": "x\nz"}, "same": [1]}
    assert {change.label: lines_of(change) for change in changes(before, after)} == {
        "a": [("-", "1"), ("+", "true")],
        "b": [("-", '"500"'), ("+", "500")],
        "c.d": [(" ", "x"), ("-", "y"), ("+", "z")],
        "gone": [("-", "null")],
    }
