"""A form's way from a value to its fields and back."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from sayso.core.arguments import spellings
from sayso.core.arguments.fields import ABSENT
from sayso.core.arguments.form_builder import Form
from sayso.core.arguments.form_values import check_answer
from sayso.core.errors import Fault, Invalid
from sayso.core.json.exact import write_json
from sayso.core.masking.masks import MASK

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.floats(-1e308, 1e308),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


class Address(BaseModel):
    city: str
    floor: int | None = None


class Card(BaseModel):
    kind: Literal["card"]
    last_four: str


class Bank(BaseModel):
    kind: Literal["bank"]
    due: date


class Parcel(BaseModel):
    to: Address
    weight: float
    price: Decimal | None = None
    tries: int = 5
    fragile: bool = False
    note: str | None = None
    tags: list[str] = []
    extras: list[Literal["wrap", "insure", "track"]] = []
    stops: list[Address] = []
    back: Address | None = None
    labels: dict[str, int] = {}
    paid: Annotated[Card | Bank, Field(discriminator="kind")] | None = None
    leaves: datetime | None = None
    opens: time | None = None
    more: Any = None


SCHEMA = Parcel.model_json_schema()
PARCEL = {"to": {"city": "Oslo", "floor": 3}, "weight": 1.5, "tries": 9, "note": "Hi"}


def part(form, path):
    found = getattr(form, "root", form)
    for step in path.split("."):
        inner = found.inner
        found = next((each for each in inner if each.key == step), None) or inner[int(step)]
    return found


def typed(value, texts, schema=SCHEMA, zone=UTC):
    form = Form(schema, value, zone)
    for path, text in texts.items():
        part(form, path).text = text
    return form.read(), {each.key: each.fault for each in form.faulty}


def as_a_browser_posts(form):
    posted = {}
    for each in form.root.walk():
        if each.layout == "field":
            posted[each.name] = each.text.replace("\r", "\n").replace("\0", "\ufffd")
        elif each.layout == "rows":
            posted[f"{each.name}-rows"] = str(each.added)
            posted |= {f"{row.part.name}-keep": "on" for row in each.rows if row.is_kept}
        elif each.layout == "ticks":
            ticked = (n for n, text in enumerate(each.options) if text in each.ticked)
            posted |= {f"{each.name}-rows": "0"} | {f"{each.name}-{n}-keep": "on" for n in ticked}
    return posted


@settings(max_examples=150, deadline=None)
@given(st.dictionaries(st.sampled_from([*Parcel.model_fields, "other"]), VALUES))
def test_an_untouched_form_gives_back_exactly_what_it_was_given(arguments):
    for schema in (None, SCHEMA):
        form = Form(schema, arguments)
        form.type_in(as_a_browser_posts(Form(schema, arguments)))
        assert (json.dumps(form.read()), form.faulty) == (json.dumps(arguments), [])


def test_no_ordinary_type_is_typed_as_json():
    blank = Form(SCHEMA, ABSENT)
    for name in ("tags", "stops", "back", "labels"):
        part(blank, name).add()
    assert [each.key for each in blank.root.walk() if getattr(each, "kind", "") == "json"] == []
    form = Form(SCHEMA, PARCEL | {"paid": {"kind": "bank", "due": "2027-01-31"}})
    kinds = {name: part(form, name).kind for name in ("price", "fragile", "leaves", "paid.0.due")}
    assert list(kinds.values()) == ["number", "boolean", "date-time", "date"]


def test_rows_are_unticked_added_and_filled_in_through_what_a_page_posts():
    stops = [{"city": f"Town {n}"} for n in range(40)]
    value = PARCEL | {"stops": stops, "extras": ["track", "wrap"], "labels": {"a": 1, "b": 2}}
    shown = Form(SCHEMA, value)
    for at in (3, 20, 39):
        part(shown, "stops").rows[at].is_kept = False
    part(shown, "stops").add().part.members[0].text = "Last"
    part(shown, "stops").add()  # Added by mistake, and left empty.
    part(shown, "back").add().part.members[0].text = "Home"
    part(shown, "extras").ticked = {'"insure"', '"track"'}
    part(shown, "labels").rows[0].is_kept = False
    entry = part(shown, "labels").add()
    entry.key.text, entry.part.text = "c", "3"

    form = Form(SCHEMA, value)
    form.type_in(as_a_browser_posts(shown))
    kept = [stop for at, stop in enumerate(stops) if at not in (3, 20, 39)]
    assert form.read() == PARCEL | {
        "stops": [*kept, {"city": "Last"}],
        "extras": ["track", "insure"],
        "labels": {"b": 2, "c": 3},
        "back": {"city": "Home"},
    }
    unplaced = form.mark([Fault("", "stops.3.city", "Closed."), Fault("", "nowhere", "Odd.")])
    assert [(each.value, each.fault) for each in form.faulty] == [("Town 4", "Closed.")]
    assert [fault.field for fault in unplaced] == ["nowhere"]


def test_an_unticked_optional_object_is_null_and_an_entry_cannot_replace_another():
    form = Form(SCHEMA, PARCEL | {"back": {"city": "Home"}, "labels": {"a": 1}})
    part(form, "back").rows[0].is_kept = False
    entry = part(form, "labels").add()
    entry.key.text, entry.part.text = "a", "2"
    assert form.read()["back"] is None
    assert [each.fault for each in form.faulty] == ["Another entry has this name."]


def test_a_new_value_of_a_union_is_chosen_and_then_filled_in():
    form = Form(SCHEMA, PARCEL)
    paid = part(form, "paid")
    assert list(paid.chooser.options.values()) == ["Card", "Bank", "Not given"]
    paid.chooser.text = "1"
    form.read()
    assert [each.key for each in form.faulty] == ["due"]
    part(paid.chosen, "due").text = "2027-01-31"
    assert form.read() == PARCEL | {"paid": {"kind": "bank", "due": "2027-01-31"}}


def test_plain_text_is_taken_wherever_the_value_may_be_text():
    schema = {"properties": {name: {"type": ["integer", "string"]} for name in "abc"}}
    value = {"a": 5, "b": 5, "c": 5, "none": None, "mail": "Hi\r\nBye"}
    texts = {"a": "abc", "b": "007", "c": "7", "none": "hello", "mail": "Hello\nBye"}
    assert typed(value, texts, schema) == (texts | {"c": 7, "mail": "Hello\r\nBye"}, {})


def test_a_required_tuple_starts_with_its_fields():
    pair = {"type": "array", "prefixItems": [{"type": "string"}, {"type": "number"}], "minItems": 2}
    schema = {"properties": {"pair": pair}, "required": ["pair"]}
    assert typed(ABSENT, {"pair.0": "7", "pair.1": "7"}, schema) == ({"pair": ["7", 7]}, {})


def test_without_a_schema_a_new_row_is_like_the_first():
    form = Form(None, {"lines": [{"sku": "A", "qty": 1}]})
    sku, qty = part(form, "lines").add().part.members
    sku.text, qty.text = "7", "7"
    assert form.read()["lines"][1] == {"sku": "7", "qty": 7}


def test_a_cleared_field_shows_what_the_tool_will_get():
    edited, faults = typed(PARCEL, {"tries": "", "note": " ", "to.floor": "", "to.city": "   "})
    assert (edited["tries"], edited["note"], edited["to"]["floor"]) == (5, None, None)
    assert faults == {"city": "It needs a value."}


def test_an_answer_is_stored_with_the_defaults_that_the_tool_gets():
    answer = check_answer(SCHEMA, '{"to": {"city": "Oslo"}, "weight": 1}')
    assert (answer["tries"], answer["to"]) == (5, {"city": "Oslo"})


@pytest.mark.parametrize(
    ("text", "written"),
    [
        *[(".5", "0.5"), ("5 ", "5"), ("5.", "5"), ("+5", "5"), ("\u22125", "-5"), ("007", "7")],
        *[("1,5", "1.5"), ("0,125", "0.125"), ("19.90", "19.90"), ("1.200", "1.200")],
        *[("1,200.50", "1200.50"), ("1.200,50", "1200.50"), ("1\u202f200", "1200")],
        *[("1,200,000", "1200000"), ("12,34,567", "1234567"), ("\uff11\uff12", "12")],
    ],
)
def test_a_number_is_read_as_people_write_it(text, written):
    assert write_json(spellings.number(text)) == written


@pytest.mark.parametrize(
    "text",
    ["", ".", "NaN", "1e999", "true", '"2"', "9" * 5000, "1,200", "1,2,3", "1.200.5", "5²", "1 2"],
)
def test_what_is_no_number_or_could_be_two_is_refused(text):
    assert list(typed(PARCEL, {"weight": text})[1]) == ["weight"]


def test_a_whole_number_takes_thousands_and_no_fraction():
    assert [typed(PARCEL, {"tries": text})[0]["tries"] for text in ("1,200", "7.0")] == [1200, 7]
    assert "two ways" in typed(PARCEL, {"tries": "1.000"})[1]["tries"]
    assert "whole number" in typed(PARCEL, {"tries": "1.5"})[1]["tries"]


@pytest.mark.parametrize(
    ("old", "shown", "written"),
    [
        ("2027-01-31T17:00:00Z", "2027-01-31T09:00", "2027-07-01T17:30:00Z"),
        ("2027-01-31T18:00:05.5+01:00", "2027-01-31T09:00:05", "2027-07-01T18:30:00+01:00"),
        ("2027-01-31T17:00:00", "2027-01-31T17:00", "2027-07-01T10:30:00"),
        (None, "", "2027-07-01T10:30:00-07:00"),
    ],
)
def test_a_time_is_typed_in_the_viewers_zone_and_keeps_its_own_offset(old, shown, written):
    value, zone = PARCEL | {"leaves": old}, ZoneInfo("America/Los_Angeles")
    assert part(Form(SCHEMA, value, zone), "leaves").text == shown
    assert typed(value, {"leaves": shown}, zone=zone)[0]["leaves"] == old
    assert typed(value, {"leaves": "2027-07-01T10:30"}, zone=zone)[0]["leaves"] == written


def test_a_time_that_the_clocks_skip_is_refused():
    faults = typed(PARCEL, {"leaves": "2027-03-14T02:30"}, zone=ZoneInfo("America/Los_Angeles"))[1]
    assert "does not exist" in faults["leaves"]


def test_json_may_have_a_phones_curly_quotes_and_text_keeps_its_own():
    assert spellings.json_value('{“a”: “b”, "c": "“d”"}') == {"a": "b", "c": "“d”"}


@pytest.mark.parametrize("text", ["[1,", '{"a": 1, "a": 2}', '1, "b": 2', '"\\ud800"', "[" * 9999])
def test_json_must_have_one_meaning(text):
    with pytest.raises(Invalid, match="This text"):
        spellings.json_value(text)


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
    assert typed({"a": 1, "b": MASK}, {"a": "2"}, schema) == ({"a": 2, "b": MASK}, {})


def test_a_form_stays_small_whatever_its_schema_its_value_or_a_post_says():
    members = {f"m{n}": {"$ref": "#"} for n in range(30)}
    endless = Form({"properties": members, "required": list(members)}, ABSENT)
    assert len(list(endless.root.walk())) < 20_000

    form = Form(SCHEMA, PARCEL | {"tags": ["a"] * 10_000, "stops": [{"city": "Oslo"}]})
    assert (part(form, "tags").kind, part(form, "stops").layout) == ("json", "rows")
    form.type_in({f"{part(form, 'stops').name}-rows": "9" * 5000})
    assert part(form, "stops").added == 1000
