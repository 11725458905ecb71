"""A gated call that is repeated under its `id` gets its recorded result, and runs nothing."""

import asyncio
import uuid
from contextlib import suppress
from datetime import date
from decimal import Decimal

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic import BaseModel, Field, SecretStr

from sayso import Client, Conflict, Refused, SyncClient
from tests.support.stack import eventually

SERVICES = {"backend": {"agents": ["*"]}, "other": {"agents": ["*"]}}


@pytest.fixture(scope="module")
async def stack(shared_sayso):
    return await shared_sayso(rules=[{"tool": "pay", "effect": "allow"}], services=SERVICES)


@pytest.fixture
async def client(stack):
    async with Client(stack.url, await stack.token("backend"), agent="bot") as client:
        yield client


@pytest.fixture
def id():
    return uuid.uuid4().hex


class Receipt(BaseModel):
    amount: Decimal
    due: date = date(2030, 1, 1)


class WithSecret(BaseModel):
    code: SecretStr = SecretStr("1234")


class WithExcluded(BaseModel):
    note: str = Field("", exclude=True)


def returning(client, id, value, annotation=None):
    """Gate a function that returns or raises `value`. Its `runs` counts how often it has run."""

    async def pay(amount: int = 1):
        gated.runs += 1
        if isinstance(value, Exception):
            raise value
        return value

    pay.__annotations__ |= {"return": annotation} if annotation else {}
    gated = client.gate(pay, id=lambda amount=1: id)
    gated.runs = 0
    return gated


@pytest.mark.parametrize(
    ("value", "annotation"),
    [
        (None, None),
        ({"paid": [1.5, True], "password": "hunter2-9", "long": "x" * 200_000}, None),
        (Receipt(amount=Decimal("19.90")), Receipt),
        ((1, date(2031, 2, 3)), tuple[int, date]),
    ],
    ids=["none", "json", "model", "tuple"],
)
async def test_a_repeat_returns_the_same_value(client, id, value, annotation):
    pay = returning(client, id, value, annotation)
    assert (await pay(), await pay(), pay.runs) == (value, value, 1)


@pytest.mark.parametrize(
    ("value", "annotation"),
    [
        ("x" * 2_000_000, str),
        (WithSecret(), WithSecret),
        (WithExcluded(note="Lost"), WithExcluded),
        (Receipt(amount=1), None),
        ({"file": b"\0"}, None),
        (iter([1]), None),
    ],
    ids=["cut", "masked", "excluded", "untyped model", "binary", "iterator"],
)
async def test_a_result_that_was_not_recorded_whole_is_never_returned(
    client, id, value, annotation
):
    pay = returning(client, id, value, annotation)
    assert await pay() is value
    with pytest.raises(Refused, match="succeeded, so do not make it again") as refusal:
        await pay()
    assert (refusal.value.code, refusal.value.has_result, pay.runs) == ("spent", False, 1)


async def test_a_call_that_failed_or_was_never_reported_has_no_result(client, id):
    pay = returning(client, id, ValueError("No funds"))
    with pytest.raises(ValueError, match="No funds"):
        await pay()
    with pytest.raises(Refused, match="The call failed") as failed:
        await pay()
    await client.request_approval("pay", id=f"{id}-silent")
    with pytest.raises(Refused, match="may have been made") as silent:
        await client.request_approval("pay", id=f"{id}-silent")
    assert (failed.value.has_result, silent.value.has_result, pay.runs) == (False, False, 1)


async def test_a_result_that_no_longer_fits_the_return_type_is_not_converted(client, id):
    await returning(client, id, "12", str)()
    with pytest.raises(Refused, match="It returned: 12"):
        await returning(client, id, 12, int)()


async def test_other_arguments_other_callers_and_erasure_get_no_result(stack, client, id):
    pay = returning(client, id, "Paid.")
    await pay()
    with pytest.raises(Conflict, match="another body"):
        await pay(2)
    async with Client(stack.url, await stack.token("other"), agent="bot") as other:
        with pytest.raises(Conflict, match="another body or opener"):
            await returning(other, id, "Paid.")()

    async def claim(by="backend", **body):
        response = await stack.post(f"/v1/requests/{id}/claim", by, **body)
        return response.status_code, response.json().get("code"), response.json().get("result")

    assert await claim() == (409, "spent", "Paid.")
    assert await claim(arguments={"amount": 2}) == (409, "edited", None)
    assert (await claim("ana"), await claim("other")) == ((403, None, None), (404, None, None))
    await stack.ledger.erasure.erase(f"request/{id}", "ana")
    assert await claim() == (409, "erased", None)


async def test_the_blocking_client_gives_the_result_with_or_without_a_function(stack, id):
    def story(client):
        pay = client.gate(lambda: uuid.uuid4().hex, tool="pay", id=lambda: id)
        assert pay() == pay()
        approved = client.request_approval("pay", id=f"{id}-bare")
        client.report(approved.request_id, result={"paid": 300})
        with pytest.raises(Refused, match=r'already made.* It returned: {"paid": 300}') as refusal:
            client.request_approval("pay", id=f"{id}-bare")
        assert (refusal.value.has_result, refusal.value.result) == (True, {"paid": 300})

    with SyncClient(stack.url, await stack.token("backend")) as client:
        await asyncio.to_thread(story, client)


async def test_langgraph_reads_both_results_of_a_turn_whose_node_runs_again(stack, client, id):
    paid = []

    @tool
    @client.gate(id=lambda order_id: f"{id}-{order_id}", on_refused="return")
    async def refund(order_id: str) -> str:
        """Pay money back."""
        paid.append(order_id)
        return f"Refunded {order_id}."

    def model(state):
        if results := [each.content for each in state["messages"] if each.type == "tool"]:
            return {"messages": [AIMessage(" ".join(results))]}
        calls = [{"name": "refund", "args": {"order_id": o}, "id": o} for o in ("A1", "B2")]
        return {"messages": [AIMessage("", tool_calls=calls)]}

    builder = StateGraph(MessagesState).add_node(model).add_node("tools", ToolNode([refund]))
    builder.add_edge(START, "model").add_edge("tools", "model")
    graph = builder.add_conditional_edges("model", tools_condition).compile(InMemorySaver())
    thread, first, second = {"configurable": {"thread_id": id}}, f"{id}-A1", f"{id}-B2"

    async def is_at(request, status):
        return (await stack.get(f"/v1/requests/{request}")).json().get("call_status") == status

    first_life = asyncio.create_task(graph.ainvoke({"messages": [("user", "Go.")]}, thread))
    for request in (first, second):
        await eventually(lambda request=request: is_at(request, "waiting"))
    await stack.approve({"id": first})
    await eventually(lambda: is_at(first, "succeeded"))
    first_life.cancel()
    with suppress(asyncio.CancelledError):
        await first_life

    await stack.approve({"id": second})
    state = await graph.ainvoke(None, thread)
    assert (state["messages"][-1].content, paid) == ("Refunded A1. Refunded B2.", ["A1", "B2"])
