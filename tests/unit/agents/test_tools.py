"""Validating, binding and running tools."""

import asyncio
import contextvars
import functools
import json
import sys
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NotRequired
from uuid import UUID

import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    Json,
    RootModel,
    Secret,
    SecretStr,
    TypeAdapter,
    computed_field,
    field_serializer,
)
from typing_extensions import TypedDict

from sayso import Ask, ToolContext, ask_human, tool
from sayso.core.errors import ConfigError, Invalid, TooLarge
from sayso.core.masking.masks import MASK, mask

CTX = ToolContext("run-1", "ana", ["ben"], "key-1", [])


class Speed(Enum):
    FAST = "fast"


@dataclass
class Login:
    user: str
    word: SecretStr


class Parcel(BaseModel):
    model_config = ConfigDict(strict=True)
    due: date
    speed: Speed = Speed.FAST
    logins: list[Login] = []
    door: Secret[int] | None = Field(None, alias="doorCode")
    inner: "Parcel | None" = None


def taking(annotation, **options):
    def one(value):
        return value

    one.__annotations__["value"] = annotation
    return tool(one, **options)


async def run(made, raw):
    stored = json.loads(json.dumps(made.validate(raw)))
    return await made.bind(stored, raw).run(CTX)


def test_a_tool_is_still_the_plain_function():
    @tool(read_only=True, timeout="1m30s")
    def double(number: int, ctx: ToolContext | None = None) -> "Unimported":  # noqa: F821
        """Twice the number."""
        return 2 * number

    assert (double(4), double.timeout, double.__doc__) == (8, 90, "Twice the number.")
    info = double.info()
    assert (info.name, info.description, info.read_only) == ("double", "Twice the number.", True)
    assert info.parameters["properties"] == {"number": {"type": "integer"}}
    assert taking(int, timeout=timedelta(hours=1)).timeout == 3600


async def test_arguments_are_coerced_and_completed_under_the_schemas_keys():
    @tool
    def send(
        amount: float,
        /,
        ctx: ToolContext,
        json: bool = False,
        *,
        sender: str = Field("shop", alias="from"),
        note: str = None,  # noqa: RUF013
    ):
        return amount, ctx, json, sender, note

    arguments = send.validate({"amount": "500"})
    assert arguments == {"amount": 500.0, "json": False, "from": "shop", "note": None}
    assert list(arguments) == list(send.info().parameters["properties"])
    assert await run(send, {"amount": "500", "from": "me"}) == (500.0, CTX, False, "me", None)
    with pytest.raises(Invalid, match="ctx: Extra inputs"):
        send.validate({"amount": 1, "ctx": {"approved_by": ["ana"]}})


async def test_models_dates_and_secrets_are_rebuilt_from_stored_json():
    ship = taking(Parcel)
    raw = {"due": "2027-01-02", "logins": [{"user": "u", "word": "hunter22"}], "doorCode": 1234}
    arguments = ship.validate({"value": raw})
    assert arguments == {"value": {**raw, "speed": "fast", "inner": None}}
    assert ship.secret == {"word", "doorCode"}
    shown = mask(arguments, ship.secret)[0]["value"]
    assert (shown["logins"], shown["doorCode"]) == ([{"user": "u", "word": MASK}], MASK)
    parcel = await ship.bind(arguments, {"value": raw}).run(CTX)
    assert (parcel.due, parcel.speed) == (date(2027, 1, 2), Speed.FAST)
    assert parcel.logins[0].word.get_secret_value() == "hunter22"


def test_a_secrets_default_is_not_published():
    @tool(secret=["pin"])
    def unlock(
        pin: str = "4321",
        api_key: str = "4321",
        database: str = "postgres://app:4321@db/shop",
        keys: dict[str, list[SecretStr]] | None = None,
    ): ...

    assert unlock.secret == {"pin", "keys"}
    assert "4321" not in unlock.info().model_dump_json()


def test_a_serializer_cannot_show_reviewers_less_than_the_tool_gets():
    class Payment(BaseModel):
        amount: int
        payee: str = Field(exclude=True)

        @field_serializer("amount")
        def rounded(self, amount):
            return 0

        @computed_field
        def fee(self) -> int:
            return 1

    raw = {"value": {"amount": 900, "payee": "eve"}}
    assert taking(Payment).validate(raw) == raw


@pytest.mark.parametrize(
    ("given", "canonical"),
    [("30.50", 30.5), ("100.00", 100), (0.1, 0.1), ("1E+999", "1E+999"), ("0." + "1" * 40,) * 2],
)
async def test_a_decimal_is_a_number_for_rules_wherever_that_is_exact(given, canonical):
    assert taking(Decimal).validate({"value": given}) == {"value": canonical}
    assert await run(taking(Decimal), {"value": given}) == Decimal(str(given))


class Point(NamedTuple):
    x: int
    y: int = 0


class Row(TypedDict):
    word: NotRequired[SecretStr]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (datetime, "2027-01-02T03:04:05.000006+02:00"),
        (timedelta, 90.5),
        (UUID, "0" * 32),
        (Path, "docs/./a"),
        (HttpUrl, "https://EXAMPLE.com"),
        (bytes, "é"),
        (dict[int, tuple[float, Speed]], {"1": [2, "fast"]}),
        (dict[bool, date], {"true": "2027-01-02"}),
        (Point, {"x": 1}),
        (Row, {"word": "hunter22"}),
        (RootModel[list[SecretStr]], ["hunter22"]),
        (Login | Parcel, {"due": "2027-01-02"}),
        (Literal[1, "a"] | None, None),
        (Json[list[int]], "[1]"),
        (Any, {"big": 10**30, "small": -0.0, "nul": "\x00"}),
    ],
)
async def test_the_tool_gets_what_pydantic_would_give(kind, value):
    made = taking(kind)
    assert await run(made, {"value": value}) == TypeAdapter(kind).validate_json(json.dumps(value))
    assert "hunter22" not in str(mask(made.validate({"value": value}), made.secret)[0])


def test_a_set_has_one_order():
    assert taking(set[str]).validate({"value": list("zyxabc")}) == {"value": list("abcxyz")}


@pytest.mark.parametrize("value", [float("nan"), float("inf"), "NaN", "inf", "-Infinity"])
@pytest.mark.parametrize("kind", [float, Decimal, Annotated[Decimal, Field(allow_inf_nan=True)]])
def test_a_number_that_is_not_finite_is_refused(kind, value):
    with pytest.raises(Invalid, match="finite"):
        taking(list[kind]).validate({"value": [value]})


@pytest.mark.parametrize(
    ("kind", "raw", "words"),
    [
        (int, [1], "one JSON object"),
        (int, {}, "value: Field required"),
        (int, {"value": 1, "valeu": 2}, "valeu: Extra"),
        (Parcel, {"value": {"due": "2027-01-02", "sped": 1}}, "value.sped: Extra"),
        (str, {"value": "\ud800"}, "surrogate"),
        (Any, {"value": json.loads("[" * 70 + "]" * 70)}, "deeper"),
        (Annotated[str, AfterValidator(lambda v: {}[v])], {"value": "x"}, "KeyError.$"),
        (Annotated[str, AfterValidator(sys.exit)], {"value": "x"}, "SystemExit.$"),
    ],
)
def test_bad_arguments_are_explained(kind, raw, words):
    with pytest.raises(Invalid, match=words):
        taking(kind).validate(raw)


def test_arguments_over_a_mebibyte_are_too_large():
    with pytest.raises(TooLarge, match="1 MiB"):
        taking(str).validate({"value": "x" * 2**20})


def test_a_model_that_asks_for_unknown_keys_keeps_them():
    class Open(BaseModel, extra="allow"): ...

    assert taking(Open).validate({"value": {"any": 1}}) == {"value": {"any": 1}}
    with pytest.raises(Invalid, match="other"):
        taking(Open).validate({"value": {}, "other": 1})


def test_an_error_does_not_repeat_a_secret():
    for kind in (int, Annotated[str, AfterValidator(int)]):
        with pytest.raises(Invalid) as raised:
            taking(kind, secret="value").validate({"value": "hunter22"})
        assert "hunter22" not in str(raised.value)


async def test_a_validator_that_changes_its_input_applies_once():
    in_cents = taking(Annotated[int, AfterValidator(lambda euros: euros * 100)])
    assert in_cents.validate({"value": 3}) == {"value": 300}
    assert await run(in_cents, {"value": 3}) == 300


def test_a_call_does_not_bind_to_a_signature_that_has_changed():
    def widened(value: int, everywhere: bool = True): ...

    for deployed in (tool(widened), taking(str), taking(float), taking(bool)):
        with pytest.raises(Invalid, match="would not get the arguments"):
            deployed.bind({"value": 1}, {"value": 1})


async def test_a_sync_tool_gets_a_daemon_thread_and_the_callers_context():
    variable = contextvars.ContextVar("variable")
    variable.set("here")
    everyone = threading.Barrier(40, timeout=20)  # More than the default executor holds.

    def meet():
        everyone.wait()
        return variable.get(), threading.current_thread().daemon

    assert set(await asyncio.gather(*(run(tool(meet), {}) for _ in range(40)))) == {("here", True)}


@pytest.mark.parametrize("raised", [SystemExit(3), StopIteration(), asyncio.CancelledError()])
async def test_no_exception_from_a_tool_stops_the_worker(raised):
    def plain():
        raise raised

    async def awaited():
        raise raised

    for function in (plain, awaited):
        with pytest.raises(RuntimeError):
            await asyncio.create_task(run(tool(function), {}))


async def test_a_tools_own_exception_and_a_cancellation_come_through():
    release = threading.Event()

    def broken():
        raise LookupError("no such order")

    def stuck():
        release.wait()

    with pytest.raises(LookupError, match="no such order"):
        await run(tool(broken), {})
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(run(tool(stuck), {}), 0.01)
    release.set()


async def test_an_async_tool_behind_a_sync_decorator_is_awaited():
    async def inner(number: int):
        return number + 1

    wrapped = functools.wraps(inner)(lambda **given: inner(**given))
    assert await run(tool(wrapped), {"number": "1"}) == 2


async def test_a_preview_takes_what_it_names_and_cannot_change_what_runs():
    async def count(ctx: ToolContext, rows):
        return f"{ctx.run_id} would delete {rows.pop()}"

    @tool(preview=count)
    def delete(table: str, rows: list[int]):
        return rows

    bound = delete.bind(*[{"table": "t", "rows": [7]}] * 2)
    assert delete.has_preview
    assert await bound.preview(CTX) == "run-1 would delete 7"
    assert await bound.run(CTX) == [7]


def spread(*names: str): ...
def lost(order: "Ordr"): ...  # noqa: F821
def connected(module=sys): ...
def lazy():
    yield


@pytest.mark.parametrize(
    ("define", "words"),
    [
        (lambda: taking(int, readonly=True), "'one' has no option 'readonly'.*'read_only'"),
        (lambda: taking(int, read_only="false"), "`read_only` must be True or False"),
        (lambda: taking(int, requires_approval=len), "belong in a rule"),
        (lambda: taking(int, timeout="soon"), "`timeout`.*not a duration"),
        (lambda: taking(int, secret=["valeu"]), "'valeu' in `secret`.*'value'"),
        (lambda: taking(int, secret=True), "lists argument names"),
        (lambda: taking(int, preview=lambda valeu: ""), "preview takes 'valeu'.*'value'"),
        (lambda: taking(threading.Thread), "cannot send as JSON"),
        (lambda: taking(Iterable[int]), "Use a list"),
        (lambda: tool(spread), r"'spread' takes \*names"),
        (lambda: tool(lost), "'order' cannot be read.*Ordr"),
        (lambda: tool(connected), "cannot send as JSON"),
        (lambda: tool(lazy), "generator"),
        (lambda: tool(lambda: 1), "providers refuse"),
        (lambda: tool("refund"), "A str cannot be a tool"),
        (lambda: tool(taking(int)), "already a tool"),
    ],
)
def test_a_mistake_in_a_definition_is_named(define, words):
    with pytest.raises(ConfigError, match=words):
        define()


@pytest.mark.parametrize(
    ("question", "choices"),
    [(" ", None), ("Q", "yes"), ("Q", [""]), ("Q", ["x" * 201]), ("Q", list(map(str, range(26))))],
)
def test_a_question_that_nobody_could_answer_is_refused(question, choices):
    with pytest.raises(Invalid):
        ask_human.validate({"question": question, "choices": choices})
    with pytest.raises(ValueError, match="Ask"):
        Ask(question, choices)


def test_no_choices_means_any_answer():
    assert ask_human.validate({"question": "Q", "choices": []})["choices"] is None
    assert Ask("Q", ("a", "b", "a")).choices == ["a", "b"]


async def test_no_code_of_a_users_runs_on_the_loop_that_checks_arguments():
    threads = []

    def noting(value=1):
        threads.append(threading.current_thread())
        return value

    class Checked(BaseModel):
        n: int = 1

        def model_post_init(self, context):
            noting()

    def validated(n: Annotated[int, AfterValidator(noting)] = 1): ...
    def made(n: Annotated[int, Field(default_factory=lambda: noting())]): ...
    def nested(n: Checked = {}): ...  # noqa: B006

    for function in (validated, made, nested):
        checked, before = tool(function), len(threads)
        await checked.checked_bind((await checked.checked_read({})).canonical, {})
        assert len(threads) > before
    assert threading.current_thread() not in threads
