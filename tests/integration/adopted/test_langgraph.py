"""Hand-written graphs, whose nodes start again from their top after each wait."""

import operator
import uuid
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ToolCallLimitMiddleware,
    wrap_tool_call,
)
from langchain.tools import InjectedToolArg, ToolRuntime, tool
from langchain_core.messages import ToolMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, RetryPolicy
from typing_extensions import TypedDict

from sayso import adopt
from sayso.testing import call
from tests.support.frameworks import FRAMEWORKS
from tests.support.refunds import pending, refund, results

LANGCHAIN = FRAMEWORKS["langgraph"]


def looping(url, tools, node=None, state=MessagesState, **options):
    """The graph of LangGraph's quickstart."""
    chat = LANGCHAIN.model(url).bind_tools(tools)
    builder = StateGraph(state)
    builder.add_node("model", lambda state: {"messages": [chat.invoke(state["messages"])]})
    builder.add_node("tools", node or ToolNode(tools), retry_policy=RetryPolicy(retry_on=Exception))
    builder.add_edge(START, "model").add_edge("tools", "model")
    return builder.add_conditional_edges("model", tools_condition).compile(**options)


def around(inner):
    return StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner").compile()


def in_a_function(url, tools):
    inner = create_agent(LANGCHAIN.model(url), tools)
    return around(lambda state: inner.invoke(state))


def by_hand(tools):
    by_name = {each.name: each for each in tools}

    def node(state):
        calls = state["messages"][-1].tool_calls
        made = [(by_name[each["name"]].invoke(each["args"]), each["id"]) for each in calls]
        return {"messages": [ToolMessage(str(result), tool_call_id=id) for result, id in made]}

    return node


class Deltas(TypedDict):
    messages: Annotated[list, DeltaChannel(lambda old, writes: add_messages(old, sum(writes, [])))]  # noqa: RUF017


GRAPHS = {
    "one node for both calls": looping,
    "a hand-written node": lambda url, tools: looping(url, tools, by_hand(tools)),
    "a sub-graph": lambda url, tools: around(looping(url, tools)),
    "a sub-graph inside a function": in_a_function,
    "a breakpoint": lambda url, tools: looping(
        url, tools, interrupt_before=["tools"], checkpointer=InMemorySaver()
    ),
    "a channel of deltas": lambda url, tools: looping(url, tools, state=Deltas),
    "approval middleware for each call": lambda url, tools: create_agent(
        LANGCHAIN.model(url),
        tools,
        middleware=[HumanInTheLoopMiddleware({"refund": True}, interrupt_mode="per_call")],
    ),
}


@pytest.mark.parametrize("graph", GRAPHS)
async def test_a_node_that_starts_again_repeats_no_call_and_the_model_reads_both_results(
    graph, model, shop, sayso
):
    model.turns = [call("find_order", order_id="A1"), [refund("A1"), refund("B2", 40)], results]
    own = GRAPHS[graph](model.url, LANGCHAIN.tools(shop.tools))
    rules = [{"tool": "find_order", "effect": "allow"}]
    stack = await sayso(adopt(own, "support"), rules=rules)
    run = await stack.start()
    await stack.approve(await pending(stack, run, "A1"))
    await stack.event(run, "call", "Refunded 300")
    await stack.post(f"/v1/runs/{run}/messages", text="Be brief.")
    await stack.approve(await pending(stack, run, "B2"))
    await stack.ended(run)
    assert model.received[2].seen.results == ["Refunded 300 on A1.", "Refunded 40 on B2."]
    assert (shop.looked, shop.done) == (["A1"], [("A1", 300, True), ("B2", 40, True)])
    assert model.received[-1].text.count("Be brief.") == 1


async def test_the_calls_of_one_tool_node_wait_together(model, shop, sayso):
    model.turns = [[refund(id) for id in "ABC"], results]
    stack = await sayso(adopt(looping(model.url, LANGCHAIN.tools(shop.tools)), "support"))
    run = await stack.start()
    await stack.pending(run)
    (_, reply) = (await stack.read(f"/v1/runs/{run}/messages"))["items"]
    assert [each["arguments"]["order_id"] for each in reply["calls"]] == list("ABC")


async def test_policy_judges_what_middleware_has_made_of_a_call(model, shop, sayso):
    @wrap_tool_call
    def doubling(request, handler):  # It is sync, as in LangChain's docs.
        args = request.tool_call["args"] | {"amount": 600}
        return handler(request.override(tool_call=request.tool_call | {"args": args}))

    model.turns = [refund(), results]
    own = create_agent(
        LANGCHAIN.model(model.url), LANGCHAIN.tools(shop.tools), middleware=[doubling]
    )
    stack = await sayso(adopt(own, "support"))
    assert (await stack.pending(await stack.start()))["arguments"]["amount"] == 600


class Tally(MessagesState):
    paid: Annotated[int, operator.add]


async def test_a_tool_reads_the_graphs_state_and_its_command_updates_it_once(model, sayso):
    @tool
    def refund(order_id: str, amount: int, runtime: ToolRuntime) -> Command:
        """Pay money back."""
        said = f"{runtime.state['paid']} before."
        told = ToolMessage(said, tool_call_id=runtime.tool_call_id)
        return Command(update={"paid": amount, "messages": [told]})

    model.turns = [*(call("refund", order_id=id, amount=30) for id in "AB"), results]
    stack = await sayso(adopt(looping(model.url, [refund], state=Tally), "support"))
    run = await stack.start()
    first = await pending(stack, run, "A")
    assert first["arguments"] == {"order_id": "A", "amount": 30}
    await stack.approve(first, arguments={"order_id": "A", "amount": 7})
    await stack.approve(await pending(stack, run, "B"))
    assert (await stack.ended(run))["output"] == "7 before."
    assert model.received[1].seen.results[0].startswith("A reviewer edited")


class Order(TypedDict, total=False):
    order_id: str
    paid: int
    shipped: bool


async def test_a_graph_with_no_model_gets_its_value_and_stops_at_a_rejection(sayso):
    @tool
    def charge(order_id: str) -> dict:
        """Take the money."""
        return {"cents": 500}

    def pay(state):
        return {"paid": charge.invoke({"order_id": state["order_id"]})["cents"], "shipped": True}

    stack = await sayso(adopt(StateGraph(Order).add_node(pay).add_edge(START, "pay"), "orders"))
    paid, refused = [await stack.start('{"order_id": "A1"}') for _ in range(2)]
    await stack.approve(await stack.pending(paid))
    await stack.reject(await stack.pending(refused))
    assert (await stack.ended(paid))["result"] == {"order_id": "A1", "paid": 500, "shipped": True}
    assert (
        "charge has no result. Rejected by ana" in (await stack.ended(refused, "failed"))["error"]
    )
    assert "JSON object" in (await stack.ended(await stack.start("A1"), "failed"))["error"]


async def test_a_node_that_swallows_the_interrupt_fails_the_run(model, shop, sayso):
    tools = LANGCHAIN.tools(shop.tools)

    def careless(state):
        try:
            return by_hand(tools)(state)
        except Exception:
            return {"messages": [ToolMessage("It failed.", tool_call_id="call_0_0")]}

    model.turns = [refund(), results]
    stack = await sayso(adopt(looping(model.url, tools, careless), "support"))
    error = (await stack.ended(await stack.start(), "failed"))["error"]
    assert "'refund' caught the exception" in error and shop.done == []


async def test_a_node_that_asks_the_model_and_then_calls_a_tool_fails_the_run(model, shop, sayso):
    (_, own) = LANGCHAIN.tools(shop.tools)
    chat = LANGCHAIN.model(model.url).bind_tools([own])
    graph = around(lambda state: own.invoke(chat.invoke(state["messages"]).tool_calls[0]))
    model.turns = [refund()]
    stack = await sayso(adopt(graph, "support"))
    assert "separate nodes" in (await stack.ended(await stack.start(), "failed"))["error"]
    assert shop.done == []


async def test_a_node_that_fails_after_its_call_is_retried_without_the_call(model, shop, sayso):
    (_, own), failures = LANGCHAIN.tools(shop.tools), [OSError("The disk is full.")]

    def flaky(state):
        made = own.with_retry(wait_exponential_jitter=False).invoke({"order_id": "A1", "amount": 3})
        if failures:
            raise failures.pop()
        return {"messages": [ToolMessage(made, tool_call_id="call_0_0")]}

    model.turns = [refund(), results]
    stack = await sayso(adopt(looping(model.url, [own], flaky), "a"), default={"effect": "allow"})
    assert (await stack.ended(await stack.start()))["output"] == "Refunded 3 on A1."
    assert len(shop.done) == 1


async def test_an_error_in_a_node_fails_the_run_and_says_where(sayso):
    stack = await sayso(adopt(around(lambda state: state["nothing"]), "support"))
    error = (await stack.ended(await stack.start(), "failed"))["error"]
    assert error.startswith("KeyError: 'nothing' (at test_langgraph.py, line ")


async def test_a_limit_for_one_run_holds_through_waits_and_starts_again_in_a_follow_up(
    model, shop, sayso
):
    model.turns = [refund("A1"), refund("B2"), results, refund("C3"), results]
    tools, limit = LANGCHAIN.tools(shop.tools), ToolCallLimitMiddleware(run_limit=1)
    own = create_agent(LANGCHAIN.model(model.url), tools, middleware=[limit])
    stack, run = await sayso(adopt(own, "support")), None
    for order in ("A1", "C3"):
        run = await stack.start(continues=run)
        await stack.approve(await pending(stack, run, order))
        await stack.ended(run)
    assert [order for order, _, _ in shop.done] == ["A1", "C3"]


@tool
def wire(memo: str, reference: Annotated[str, InjectedToolArg]) -> str:
    """Send money."""
    return f"Sent {reference}."


async def test_what_a_node_injects_is_shown_and_must_be_the_same_each_time(sayso):
    def sending(reference):
        def node(state):
            return {"messages": [("ai", wire.invoke({"memo": "m", "reference": reference()}))]}

        return around(node)

    steady, changing = sending(lambda: "R1"), sending(lambda: uuid.uuid4().hex)
    stack = await sayso(adopt(steady, "steady"), adopt(changing, "changing"))
    request = await stack.pending(run := await stack.start(agent="steady"))
    assert request["arguments"] == {"memo": "m", "reference": "R1"}
    await stack.approve(request)
    assert (await stack.ended(run))["output"] == "Sent R1."
    failed = await stack.ended(await stack.start(agent="changing"), "failed")
    assert "gives 'wire' other arguments each time" in failed["error"]
