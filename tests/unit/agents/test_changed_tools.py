"""A stored call, read by a later version of its tool."""

from dataclasses import dataclass

import pytest
from pydantic import BaseModel, ConfigDict, field_validator

from sayso import Agent, ask_human, tool
from sayso.core.errors import ConfigError, Invalid


class Line(BaseModel):
    sku: str
    gift: bool = False


@dataclass
class Options:
    retries: int = 3
    notify: bool = True


@tool
def order(lines: list[Line], options: Options = Options(), rush: bool = False): ...  # noqa: B008


def test_new_defaults_are_added_at_any_depth_and_the_approved_ones_are_kept():
    sent = {"lines": [{"sku": "a"}]}
    reading = order.reread(sent | {"options": {"retries": 1}}, sent)
    assert reading.canonical == {
        "lines": [{"sku": "a", "gift": False}],
        "options": {"retries": 1, "notify": True},
        "rush": False,
    }
    values = order.bind(reading.canonical, sent).values
    assert (values["options"], values["lines"][0].model_fields_set) == (Options(1), {"sku"})


class Loud(BaseModel):
    sku: str

    @field_validator("sku")
    @classmethod
    def _shout(cls, sku):
        return sku.upper()


class Loose(BaseModel):
    model_config = ConfigDict(extra="allow")


def needs_more(line: Line, why: str): ...
def changes_a_value(line: Loud): ...
def has_lost_a_default(line: Line): ...
def reads_what_was_ignored(line: Line, more: Loose | None = None): ...


A = {"line": {"sku": "a"}}


@pytest.mark.parametrize(
    ("function", "approved", "sent", "fault"),
    [
        (needs_more, A, A, "why: Field required"),
        (changes_a_value, A, A, "line.sku: the tool would get another value"),
        (has_lost_a_default, A | {"dry_run": True}, A, "dry_run: Extra inputs"),
        (reads_what_was_ignored, A, {"line": {"sku": "a", "gift": True}}, "line.gift"),
    ],
)
def test_any_other_change_is_refused(function, approved, sent, fault):
    with pytest.raises(Invalid, match=fault):
        tool(function).reread(approved, sent)


def test_an_edit_of_an_older_call_leaves_the_new_defaults_unset():
    before = {"lines": [{"sku": "a"}]}
    (line,) = order.edit(before, before, {"lines": [{"sku": "b"}]}).value["lines"]
    assert (line.sku, line.model_fields_set) == ("b", {"sku"})


def named(name, **options):
    def function(): ...

    function.__name__ = name
    return tool(function, **options)


@pytest.mark.parametrize(
    ("others", "alias", "fault"),
    [
        ([named("refund")], "refund", "the name of another tool"),
        ([named("credit", aliases=["refund"])], "refund", "also an alias of 'credit'"),
        ([Agent("helper", "test")], "helper", "the name of another tool"),
        ([], ask_human.name, "the name of another tool"),
        ([], "pay", "its own name"),
        ([], "pay*", "no tool can be named"),
    ],
)
def test_an_alias_that_clashes_is_refused(others, alias, fault):
    with pytest.raises(ConfigError, match=fault):
        Agent("a", "test", tools=[*others, named("pay", aliases=[alias])])


def test_an_alias_finds_its_tool_but_is_not_offered():
    tools = Agent("a", "test", tools=[pay := named("pay", aliases="refund")]).tools
    assert (tools.get("refund"), list(tools)) == (pay, ["pay"])
