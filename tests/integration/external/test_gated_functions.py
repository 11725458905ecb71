"""`request_approval`, `ask` and `@client.gate`."""

import asyncio
import inspect
import sqlite3
from datetime import date

import pytest
from pydantic import BaseModel, SecretStr, field_validator

from sayso import Client, Invalid, Refused, SyncClient
from tests.support.stack import eventually

RULES = [
    {"tool": "look", "effect": "allow"},
    {"tool": "purge", "effect": "deny", "reason": "Never"},
]


@pytest.fixture(scope="module")
async def stack(shared_sayso):
    return await shared_sayso(rules=RULES)


@pytest.fixture
async def client(stack):
    async with Client(stack.url, await stack.token("backend"), agent="bot") as client:
        yield client


async def last_event(stack, request=None):
    request = request or (await stack.read("/v1/requests"))["items"][0]
    return (await stack.read(f"/v1/requests/{request['id']}/events"))["items"][-1]["summary"]


async def test_either_client_gates_either_kind_of_function(stack, client):
    def refund(order_id: str, /, amount: float, due: date = date(2030, 1, 1)) -> list:
        """Pay money back."""
        return [order_id, amount, due]

    async def later(order_id: str, /, amount: float, due: date = date(2030, 1, 1)) -> list:
        """Pay money back."""
        return refund(order_id, amount, due)

    for gate in (client.gate, SyncClient(stack.url, await stack.token("backend")).gate):
        for function in (refund, later):
            gated = gate(function)
            assert inspect.signature(gated) == inspect.signature(function)
            assert (gated.__name__, gated.__doc__) == (function.__name__, "Pay money back.")
            assert inspect.iscoroutinefunction(gated) == (function is later)
            work = gated("A1", 300) if function is later else asyncio.to_thread(gated, "A1", 300)
            running = asyncio.create_task(work)

            request = await stack.only_pending()
            assert request["arguments"] == {"order_id": "A1", "amount": 300, "due": "2030-01-01"}
            edit = {"order_id": "A1", "amount": 120, "due": "2031-02-03"}
            await stack.approve(request, arguments=edit)
            assert await running == ["A1", 120, date(2031, 2, 3)]
            assert (await last_event(stack, request)).endswith('["A1", 120.0, "2031-02-03"]')


async def test_a_refusal_is_a_typed_error_and_nothing_runs(stack, client):
    async def act():
        raise AssertionError("It ran.")

    running = asyncio.create_task(client.gate(act)())
    request = await stack.only_pending()
    await stack.reject(request, reason="Not today")
    for work, code, text in [
        (running, "rejected", "Rejected by ana, and not run: Not today"),
        (client.gate(tool="purge")(act)(), "denied", "Never"),
        (client.gate(timeout=0.05)(act)(), "expired", "nobody answered"),
        (client.ask("Why?", timeout=0.05), "expired", "nobody answered the question"),
    ]:
        with pytest.raises(Refused, match=text) as refusal:
            await work
        assert refusal.value.code == code
    assert running.exception().request_id == request["id"]


class Card(BaseModel):
    holder: str
    number: SecretStr


async def test_secrets_are_masked_and_other_objects_pass_through(stack, client):
    class Till:
        @client.gate(ignore=["db"], on_behalf_of=lambda *args, **kwargs: "ben")
        async def charge(self, db, card: Card, *cents: int, **notes):
            return self, db, card, cents, notes

    till, db, tags = Till(), object(), ["a"]
    card = Card(holder="Al", number="4242-4242")
    running = asyncio.create_task(till.charge(db, card, 5, 6, tags=tags, gone=1))
    request = await stack.only_pending()
    shown = {"card": {"holder": "Al", "number": "********"}, "cents": [5, 6], "tags": ["a"]}
    assert (request["arguments"], request["started_by"]) == ({**shown, "gone": 1}, "ben")
    tags.append("slipped in during the wait")
    for bad in ({**shown, "cents": ["many"]}, {"cents": []}):
        assert (await stack.approve(request, arguments=bad)).status_code == 422
    await stack.approve(request, arguments={**shown, "card": {**shown["card"], "holder": "Bo"}})
    assert await running == (
        till,
        db,
        Card(holder="Bo", number="4242-4242"),
        (5, 6),
        {"tags": ["a"]},
    )


class Price(BaseModel):
    label: str
    cents: int

    @field_validator("cents")
    @classmethod
    def from_euros(cls, value):
        return value * 100


async def test_an_edit_that_would_not_run_as_written_runs_nothing(stack, client):
    @client.gate
    async def pay(price: Price):
        raise AssertionError("It ran.")

    running = asyncio.create_task(pay(Price(label="a", cents=3)))
    await stack.approve(
        await stack.only_pending(), arguments={"price": {"label": "b", "cents": 300}}
    )
    with pytest.raises(Invalid, match="validators change it"):
        await running
    assert "validators change it" in await last_event(stack)


async def test_any_result_or_error_is_recorded_and_passed_on_untouched(stack, client):
    @client.gate(ignore=["make"])
    async def look(make):
        return make()

    for value in ("é" * 3_000_000, float("nan"), b"\xff", "\ud800", object(), None):
        assert await look(lambda value=value: value) is value
        assert (await last_event(stack)).startswith("look returned")
    assert list((await look(lambda: {"rows": iter([1, 2])}))["rows"]) == [1, 2]
    with pytest.raises(ZeroDivisionError):
        await look(lambda: 1 / 0)
    assert "ZeroDivisionError" in await last_event(stack)


async def test_an_argument_that_is_not_json_names_the_repair(stack, client):
    @client.gate
    async def look(at):
        raise AssertionError("It ran.")

    for value in (sqlite3.connect(":memory:"), iter([1])):
        with pytest.raises(Invalid, match=r"ignore=\['at'\]"):
            await look(value)
    with pytest.raises(Invalid, match="cannot be sent as JSON"):
        await look([float("inf")])


async def test_waits_outlast_an_api_restart(stack, client, caplog):
    approval = asyncio.create_task(client.request_approval("pay", {"amount": 1}))
    request = await stack.only_pending()
    await stack.stop_api()
    await eventually(lambda: "Trying again" in caplog.text)
    answer = asyncio.create_task(client.ask("Which?", ["Red", "Blue"]))
    await eventually(lambda: caplog.text.count("Trying again") == 2)
    await stack.start_api()
    await stack.approve(request, by="ben")
    await stack.reply(await stack.only_pending(), "red")
    assert ((await approval).approved_by, await answer) == (("ben",), "Red")


async def test_a_caller_with_an_id_takes_up_its_request_after_a_restart(stack, client):
    paid = []

    @client.gate(id=lambda order_id: f"refund-{order_id}-{stack.port}")
    async def refund(order_id: str):
        paid.append(order_id)

    first_life = asyncio.create_task(refund("A1"))
    request = await stack.only_pending()
    first_life.cancel()
    await stack.approve(request)
    await refund("A1")
    await refund("A1")
    assert paid == ["A1"]
