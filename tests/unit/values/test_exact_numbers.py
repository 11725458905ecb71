"""A number keeps the digits that it was written with."""

import copy
import json
import pickle
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelRequest, ModelResponse, ToolCallPart

from sayso import tool
from sayso.activities.conversation import stored_form
from sayso.agents.outputs import OutputType
from sayso.core.arguments import fields, forms
from sayso.core.arguments.form_builder import Form
from sayso.core.arguments.schemas import Schema
from sayso.core.calls.verdicts import Call
from sayso.core.errors import Invalid
from sayso.core.ids import call_digest, same_json
from sayso.core.json.exact import read_json, write_json
from sayso.core.json.strict import parse_json, parse_object
from sayso.policy.conditions import Condition

SPELLINGS = ["1.10", "1.123456789012345678", "100.00", "1.0", "0.000000100", "9007199254740993.5"]
any_spelling = pytest.mark.parametrize("digits", SPELLINGS)


class Line(BaseModel):
    model_config = ConfigDict(strict=True)

    price: Decimal = Field(alias="unitPrice")
    qty: int = 1
    due: date | None = None


@dataclass
class Fee:
    amount: Decimal | str


@tool
def order(total: Decimal = Decimal(0), lines: list[Line] = (), fee: Fee | None = None): ...


def as_written(value):
    return f"{value:f}"


def values_of(tool, reading):
    """As after a wait: from what the ledger gives back."""
    canonical, sent = read_json(write_json([reading.canonical, reading.sent]))
    return tool.bind(canonical, sent).values


NUMBER = r"-?(0|[1-9][0-9]{0,25})\.[0-9]{1,25}([eE][-+]?[0-9]{1,2})?"


@given(st.from_regex(NUMBER, fullmatch=True), st.text())
def test_any_number_is_written_back_as_it_was_read(digits, words):
    text = f'{{"b": [{digits}, {json.dumps(words)}], "a": {digits}}}'
    value = parse_json(text, "It")
    assert write_json(value) == text
    assert write_json(pickle.loads(pickle.dumps(copy.deepcopy(value)))) == text
    assert value == json.loads(text)


@pytest.mark.parametrize("digits", ["1e-999999999", "0." + "1" * 1000])
def test_a_number_that_exact_arithmetic_would_choke_on_is_refused(digits):
    with pytest.raises(Invalid, match="a number may have 1,000 characters"):
        parse_object(f'{{"a": {digits}}}', "It")


@any_spelling
def test_a_decimal_gets_its_digits_at_any_depth_and_reviewers_see_them(digits):
    line = f'{{"unitPrice": {digits}, "due": "2027-01-31"}}'
    text = f'{{"total": {digits}, "lines": [{line}], "fee": {{"amount": {digits}}}}}'
    reading = order.read(read_json(text))
    got = values_of(order, reading)
    amounts = got["total"], got["lines"][0].price, got["fee"].amount
    assert list(map(as_written, amounts)) == [digits] * 3
    assert write_json(reading.canonical).count(f": {digits}") == 3


def test_two_spellings_of_one_float_in_one_call_stay_apart():
    text = '{"lines": [{"unitPrice": 1.1}, {"unitPrice": 1.10}, {"unitPrice": 1.100}]}'
    lines = values_of(order, order.read(read_json(text)))["lines"]
    assert [str(line.price) for line in lines] == ["1.1", "1.10", "1.100"]


def test_a_decimals_constraints_apply_to_its_real_digits():
    @tool
    def pay(amount: Decimal = Field(le=20)): ...  # noqa: B008

    with pytest.raises(Invalid, match="less than or equal to 20"):
        pay.read(read_json('{"amount": 20.00000000000000001}'))


def test_a_float_is_shown_as_the_tool_gets_it():
    @tool
    def weigh(kilos: float, extra: dict): ...

    reading = weigh.read(read_json('{"kilos": 1.123456789012345678, "extra": {"a": 1.10}}'))
    assert write_json(reading.canonical) == '{"kilos": 1.1234567890123457, "extra": {"a": 1.1}}'
    assert type(values_of(weigh, reading)["extra"]["a"]) is float


def test_a_large_whole_number_with_a_point_is_not_rounded():
    reading = order.read(read_json('{"lines": [{"unitPrice": 1.10, "qty": 9007199254740993.0}]}'))
    (line,) = values_of(order, reading)["lines"]
    assert (str(line.price), line.qty) == ("1.10", 9007199254740993)


def test_a_decimal_that_is_sent_as_text_has_the_same_limit():
    with pytest.raises(Invalid, match="an exponent of three digits"):
        order.read({"total": "1e999999999"})


@pytest.mark.parametrize("parse", [str, read_json])
def test_the_model_rereads_the_digits_that_it_wrote(parse):
    call = ToolCallPart("pay", parse('{"a": 1.123456789012345678, "b": 2.5}'))
    stored = stored_form(ModelRequest(parts=[]), ModelResponse([call]))
    (again,) = ModelMessagesTypeAdapter.validate_json(stored)[1].parts
    assert again.args_as_dict() == {"a": "1.123456789012345678", "b": 2.5}


def test_a_union_keeps_its_member_and_refuses_to_round():
    @tool
    def pay(amounts: list[int | Decimal]): ...

    assert values_of(pay, pay.read(read_json('{"amounts": [5.00]}')))["amounts"] == [Decimal(5)]
    with pytest.raises(Invalid, match="Send it as text"):
        pay.read(read_json('{"amounts": [5.00, 1.123456789012345678]}'))


@any_spelling
def test_an_edit_gives_its_own_digits(digits):
    before = order.read({"total": 7})
    edited = before.canonical | {"total": read_json(digits)}
    after = order.edit(before.canonical, before.sent, edited)
    assert as_written(values_of(order, after)["total"]) == digits


@pytest.mark.parametrize("price", ["19.90", '"19.90"'])
@pytest.mark.parametrize("editors_reader", [read_json, json.loads])
def test_an_edit_leaves_the_digits_of_untouched_values_alone(price, editors_reader):
    lines = ", ".join(f'{{"unitPrice": {price}, "qty": {qty}}}' for qty in (1, 2))
    before = order.read(read_json(f'{{"total": {price}, "lines": [{lines}]}}'))
    edited = editors_reader(write_json(before.canonical))
    edited["lines"][1]["qty"] = 7
    got = values_of(order, order.edit(before.canonical, before.sent, edited))
    assert [(str(line.price), line.qty) for line in got["lines"]] == [("19.90", 1), ("19.90", 7)]
    assert str(got["total"]) == "19.90"


@pytest.mark.parametrize(
    ("shown", "sent"),
    [(30.5, "30.50"), (30, "30.00"), (30, 30.0), ("1.123456789012345678",) * 2],
)
def test_a_waiting_call_whose_decimal_was_stored_without_its_zeros_still_runs(shown, sent):
    stored = {"total": shown, "lines": [], "fee": None}
    assert str(order.bind(stored, {"total": sent}).values["total"]) == str(sent)


def test_only_a_different_amount_makes_a_different_call():
    def digest(text):
        return call_digest("a", None, "pay", read_json(f'{{"amount": {text}}}'))

    assert digest("1.10") == digest("1.1")
    assert digest("1.123456789012345678") != digest("1.123456789012345679")
    assert not same_json(read_json("1.123456789012345678"), 1.1234567890123457)


@any_spelling
def test_a_form_and_a_typed_answer_keep_the_digits(digits):
    schema = forms.schema_of(Fee)
    form = Form(schema, fields.ABSENT)
    form.root.members[0].text = digits
    assert as_written(forms.filled_in(Fee, write_json(form.read())).amount) == digits
    answer = OutputType("a", Fee).read(f'{{"amount": {digits}}}')
    assert as_written(Decimal(answer["amount"])) == digits


def test_a_schema_compares_numbers_by_their_value():
    schema = Schema(
        "pay", read_json('{"properties": {"a": {"enum": [1.1]}, "b": {"maximum": 2.50}}}')
    )
    assert schema.fault(read_json('{"a": 1.10, "b": 2.5}')) is None
    assert "maximum of 2.50" in str(schema.fault({"b": 3}))


@pytest.mark.parametrize(
    ("digits", "when", "holds"),
    [
        ("20.00", "args.a[0] <= 20 && args.a[0] == 20", True),
        ("19.90", "args.a[0] == 19.9", True),
        ("20.00000000000000001", "args.a[0] <= 20", False),
        ("19.99999999999999999", "args.a[0] >= 20", False),
        ("1e-400", "args.a[0] > 0", True),
        ("1.123456789012345678", "args.a[0] == 1.123456789012345678", True),
    ],
)
def test_a_condition_is_not_fooled_by_rounding(digits, when, holds):
    call = Call(agent="a", tool="t", arguments={"a": [read_json(digits)]})
    assert Condition(when).holds(call) is holds
