"""A tool gets exactly Pydantic's reading of what was sent, before and after an edit."""

import dataclasses
import functools
import itertools
import json
import uuid
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, Field, TypeAdapter, ValidationError, create_model
from pydantic_ai import RunContext

from sayso import ToolContext, tool
from sayso.core.arguments.canonical import omitted, outermost, parts_of, plain
from sayso.core.arguments.rebuilding import still_omitted
from sayso.core.errors import ConfigError, Invalid

CTX = ToolContext("run-1")


class Purge(BaseModel):
    table: str
    days: int


class Archive(BaseModel):
    table: str
    days: int = 30


class Patch(BaseModel):
    name: str | None = None
    email: str | None = None


def taking(annotation):
    def one(value):
        return value

    one.__annotations__["value"] = annotation
    return tool(one)


def gets(made, sent, edit=None):
    """What the function is given, after a trip through the ledger and any edit."""
    raw = {"value": sent}
    arguments = json.loads(json.dumps(made.validate(raw)))
    if edit is not None:
        after = made.edit(arguments, raw, {"value": edit(arguments["value"])})
        arguments, raw = json.loads(json.dumps([after.canonical, after.sent]))
    return made.bind(arguments, raw).values["value"]


def exactly(value):
    """All that a tool could tell two values apart by, except the `.0` that Pydantic drops."""

    def written(part):
        return repr(part).replace("Decimal('3.0')", "Decimal('3')")

    return [
        (path, type(part), sorted(getattr(part, "model_fields_set", ())), written(part))
        for path, part in parts_of(value)
    ]


LEAVES = [
    (int, st.integers(-2, 2) | st.sampled_from(["7", 3.0]), 5),
    (float, st.sampled_from([1, 1.5, "2.5"]), 0.5),
    (str, st.sampled_from(["a", "7", "2030-01-02"]), "z"),
    (Decimal, st.sampled_from(["30.50", 2, 1.5]), Decimal("1.10")),
    (date, st.just("2030-01-02"), date(2031, 1, 1)),
    (bool, st.sampled_from([True, "false"]), False),
    (type(None), st.none(), None),
]
_names = (f"Shape{n}" for n in itertools.count())


@st.composite
def shapes(draw, depth=3):
    """A type, and a strategy for JSON that is mostly valid for it. Few keys, so unions overlap."""
    kind = draw(st.sampled_from(["leaf", "record", "record", "union", "list"])) if depth else "leaf"
    if kind == "leaf":
        return draw(st.sampled_from(LEAVES))[:2]
    if kind == "list":
        annotation, values = draw(shapes(depth - 1))
        return list[annotation], st.lists(values, max_size=3)
    if kind == "union":
        (one, ones), (other, others) = draw(shapes(depth - 1)), draw(shapes(depth - 1))
        return one | other if one is not other else one, ones | others
    fields, required, optional = {}, {}, {}
    for key in draw(st.lists(st.sampled_from("abc"), min_size=1, unique=True)):
        if draw(st.booleans()):
            annotation, required[key] = draw(shapes(depth - 1))
            fields[key] = (annotation, ...)
        else:
            annotation, optional[key], default = draw(st.sampled_from(LEAVES))
            fields[key] = (annotation, default)
    values = st.fixed_dictionaries(required, optional=optional)
    if draw(st.booleans()):
        return create_model(next(_names), **fields), values
    members = [(k, t) if d is ... else (k, t, d) for k, (t, d) in fields.items()]
    return dataclasses.make_dataclass(next(_names), members, kw_only=True), values


def pydantics(annotation, sent):
    return TypeAdapter(annotation).validate_json(json.dumps(sent), extra="forbid")


@settings(max_examples=300, deadline=None)
@given(st.data())
def test_a_tool_gets_what_pydantic_makes_of_what_was_sent(data):
    annotation, values = data.draw(shapes())
    sent = data.draw(values)
    assert exactly(gets(taking(annotation), sent)) == exactly(pydantics(annotation, sent))


def replaced(value, path, new):
    if not path:
        return new
    copy = type(value)(value)
    copy[path[0]] = replaced(value[path[0]] if path[1:] else None, path[1:], new)
    return copy


@settings(max_examples=300, deadline=None)
@given(st.data())
def test_an_edit_is_read_as_if_the_model_had_sent_the_change_or_is_refused(data):
    annotation, values = data.draw(shapes())
    made, sent = taking(annotation), data.draw(values)
    before = pydantics(annotation, sent)
    shown = made.validate({"value": sent})["value"]
    leaves = [path for path, part in parts_of(shown) if not isinstance(part, dict | list)]
    path, new = data.draw(st.sampled_from(leaves or [()])), data.draw(st.sampled_from([9, "q"]))
    try:
        expected = pydantics(annotation, replaced(sent, path, new))
    except ValidationError:
        return
    has_union = "|" in repr(made.arguments._adapter.core_schema).replace("'union'", "|")
    try:
        got = gets(made, sent, lambda value: replaced(value, path, new))
    except Invalid:
        # Only a union gives a reason to refuse what Pydantic takes.
        assert has_union
        return
    if has_union and got != expected:
        # Another member has other defaults. Those that the reviewer was shown must stand.
        seen, given = dict(parts_of(replaced(shown, path, new))), dict(parts_of(plain(got)))
        assert all(given[each] == seen[each] for each in leaves if each != path and each in given)
        return
    assert got == expected
    assert list(omitted(got, None)) == list(omitted(expected, None))
    if isinstance(before, BaseModel) and type(got) is type(before):
        assert got.model_fields_set == before.model_fields_set | {path[0]}


def test_a_default_does_not_pick_another_member_of_a_union():
    made = taking(Purge | Archive)
    assert exactly(gets(made, {"table": "logs"})) == exactly(Archive(table="logs"))
    edited = gets(made, {"table": "logs"}, lambda job: job | {"table": "old"})
    assert exactly(edited) == exactly(Archive(table="old"))


@pytest.mark.parametrize("within", [lambda job: job, lambda job: [job]])
def test_an_edit_that_would_change_the_class_unseen_is_refused(within):
    made = taking(Purge | Archive | list[Purge | Archive])
    with pytest.raises(Invalid, match="read as Purge, and not Archive"):
        gets(made, within({"table": "logs"}), lambda _: within({"table": "logs", "days": 7}))


def test_an_edit_may_change_the_class_by_its_tag():
    class Card(BaseModel):
        kind: Literal["card"]

    class Cash(BaseModel):
        kind: Literal["cash"]

    assert gets(taking(Card | Cash), {"kind": "card"}, lambda _: {"kind": "cash"}).kind == "cash"


@pytest.mark.parametrize(
    ("edit", "sets"),
    [
        (None, {"name": "Ann"}),
        (lambda patch: patch | {"name": "Anna"}, {"name": "Anna"}),
        (lambda patch: patch | {"email": "a@b.c"}, {"name": "Ann", "email": "a@b.c"}),
        (lambda patch: {"email": "a@b.c"}, {"email": "a@b.c"}),
    ],
)
def test_only_what_was_sent_or_edited_is_set(edit, sets):
    assert gets(taking(Patch), {"name": "Ann"}, edit).model_dump(exclude_unset=True) == sets


def test_items_keep_their_unset_fields_when_a_list_is_edited():
    sent = [{"name": "gone"}, {"email": None}, {"name": "kept"}, {"email": "old"}]
    got = gets(taking(list[Patch]), sent, lambda rows: [rows[3] | {"email": "new"}, *rows[1:3]])
    assert [row.model_dump(exclude_unset=True) for row in got] == [{"email": "new"}, *sent[1:3]]


@pytest.mark.parametrize(
    ("annotation", "sent", "edit", "sets"),
    [
        (
            dict[str, Patch],
            {"u1": {"name": "a"}},
            lambda by: {"u2": by["u1"]},
            {"u2": {"name": "a"}},
        ),
        (
            list[Patch],
            [{"name": "a", "email": None}, {"name": "b"}],
            lambda rows: [rows[1] | {"name": "c"}],
            [{"name": "c"}],
        ),
        (
            list[Patch],
            [{"name": "a"}],
            lambda rows: [rows[0], rows[0] | {"name": "b"}],
            [{"name": "a"}, {"name": "b"}],
        ),
        (
            dict[str, Purge | Archive],
            {"a": {"table": "t"}},
            lambda by: {"b": by["a"]},
            {"b": {"table": "t"}},
        ),
    ],
)
def test_an_item_that_is_renamed_moved_or_copied_sets_no_more(annotation, sent, edit, sets):
    got = gets(taking(annotation), sent, edit)
    assert TypeAdapter(annotation).dump_python(got, exclude_unset=True) == sets


def test_the_default_of_a_tagged_union_can_be_edited():
    class Cat(BaseModel):
        kind: Literal["cat"] = "cat"
        lives: int = 9

    class Dog(BaseModel):
        kind: Literal["dog"] = "dog"

    def adopt(pet: Annotated[Cat | Dog, Field(discriminator="kind")] = Cat()): ...  # noqa: B008

    made = tool(adopt)
    after = made.edit(made.validate({}), {}, {"pet": {"kind": "cat", "lives": 3}})
    assert after.value == {"pet": Cat(lives=3)}


def test_what_an_object_takes_in_and_keeps_in_no_field_is_shown():
    @dataclasses.dataclass
    class Wipe:
        disk: int
        force: dataclasses.InitVar[bool] = False

        def __post_init__(self, force):
            self.forced = force

    made, sent = taking(Wipe), {"disk": 1, "force": True}
    assert made.validate({"value": sent}) == {"value": sent}
    assert gets(made, sent, lambda wipe: wipe | {"disk": 2}).forced
    assert not gets(made, sent, lambda wipe: wipe | {"force": False}).forced


def test_a_default_that_differs_each_time_is_the_one_that_was_shown():
    class Order(BaseModel):
        item: str
        id: uuid.UUID = Field(default_factory=uuid.uuid4)

    made, raw = taking(Order), {"value": {"item": "pen"}}
    shown = made.validate(raw)
    after = made.edit(shown, raw, {"value": shown["value"] | {"item": "ink"}})
    for arguments, sent in ((shown, raw), (after.canonical, after.sent)):
        order = made.bind(arguments, sent).values["value"]
        assert (str(order.id), order.model_fields_set) == (shown["value"]["id"], {"item"})


def test_a_default_that_a_deploy_changed_is_the_one_that_was_shown():
    def keep(days: int = 60):
        return days

    assert tool(keep).bind({"days": 30}, {}).values == {"days": 30}


def test_a_validator_that_changes_its_input_blocks_only_an_edit_of_that_input():
    class Payment(BaseModel):
        cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)]
        note: str

    made, sent = taking(Payment), {"cents": 3, "note": "a"}
    assert gets(made, sent, lambda payment: payment | {"note": "b"}).cents == 300
    with pytest.raises(Invalid, match=r"value\.cents: the tool changes this value"):
        gets(made, sent, lambda payment: payment | {"cents": 200})


def test_reviewers_are_told_which_fields_were_left_out():
    def update(patch: Patch, rows: list[Patch], extra: Patch = Patch(), dry: bool = False): ...  # noqa: B008

    reading = tool(update).arguments.read({"patch": {"email": None}, "rows": [{"name": "a"}]})
    left_out = outermost(omitted(reading.value, reading.sent))
    assert left_out == ("patch.name", "rows.0.email", "extra", "dry")


def test_an_edit_of_plain_json_sets_only_what_it_changes():
    before = {"rows": [{"a": 1, "b": None}, {"a": 2, "b": None}], "dry": False}
    edited = {"rows": [{"a": 2, "b": None}], "dry": True}
    assert still_omitted(["rows.1.b", "dry"], before, edited) == ("rows.0.b",)


def post(text: str, channel: str = "general", *, urgent: bool = False) -> tuple:
    """Post a message."""
    return text, channel, urgent


def named(function):
    return functools.update_wrapper(function, post)


def decorated(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


@pytest.mark.parametrize(
    "fixed",
    [
        named(functools.partial(post, channel="ops")),
        decorated(named(functools.partial(post, channel="ops"))),
        named(functools.partial(named(functools.partial(post, channel="ops")))),
    ],
)
async def test_what_a_partial_fixed_is_hidden_and_cannot_be_overridden(fixed):
    made, raw = tool(fixed), {"text": "hi"}
    assert list(made.info().parameters["properties"]) == ["text", "urgent"]
    assert await made.bind(made.validate(raw), raw).run(CTX) == ("hi", "ops", False)
    with pytest.raises(Invalid, match="channel"):
        made.validate({"text": "hi", "channel": "all"})


async def test_what_a_partial_fixed_by_position_is_hidden():
    made = tool(named(functools.partial(post, "hi")))
    assert await made.bind(made.validate({}), {}).run(CTX) == ("hi", "general", False)


class OwnContext(ToolContext):
    pass


@pytest.mark.parametrize(
    "annotation",
    [RunContext, RunContext[str], RunContext[None] | None, OwnContext, list[ToolContext]],
)
def test_a_context_that_sayso_would_not_fill_is_refused_by_name(annotation):
    with pytest.raises(ConfigError, match=r"type is `sayso\.ToolContext`"):
        taking(annotation)
