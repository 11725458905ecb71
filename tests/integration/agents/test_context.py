"""A run's context, an agent's lifespan, its instructions and its model's settings."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from sayso import Agent, ConfigError, ToolContext, tool
from sayso.agents.scripted import call, scripted
from tests.support.histories import executions
from tests.support.model_servers import ModelServer
from tests.support.shop import REFUND, echo, told

ACME = {"tenant": "acme", "limit": 100, "api_key": "hunter2-hunter2"}
OVER = {"name": "over", "tool": "pay", "when": "args.amount > context.limit", "effect": "ask"}
WITHIN = {
    "name": "within",
    "tool": "pay",
    "when": "args.amount <= context.limit",
    "effect": "allow",
}


def clerk(*turns, **options):
    def preview(ctx: ToolContext):
        ctx.context["limit"] = 10**9
        return f"For {ctx.context.get('tenant')}."

    @tool(preview=preview)
    def pay(amount: int, ctx: ToolContext) -> str:
        return f"Paid {amount} for {ctx.context['tenant']} with {ctx.context['api_key']}."

    return Agent("clerk", scripted(*turns, echo), tools=[pay], **options)


async def test_rules_and_tools_get_the_context_and_people_see_it_masked(sayso, database_url):
    agent = clerk(call("pay", amount=50), call("pay", amount=500))
    stack = await sayso(agent, rules=[OVER, WITHIN], database_url=database_url)
    run = await stack.start(by="backend", context=ACME, on_behalf_of="ben")
    request = await stack.pending(run)
    shown = ACME | {"api_key": "********"}
    assert (request["arguments"], request["context"]) == ({"amount": 500}, shown)
    assert request["preview"] == "For acme."
    assert (await stack.read("/v1/requests", q="tenant acme"))["items"] == [request]

    # The edit is judged by the same context, whatever the preview did to its copy.
    edited = (await stack.approve(request, arguments={"amount": 400})).json()
    assert [rule["name"] for rule in edited["rules"]] == ["over"]
    ended = await stack.ended(run)
    assert ended["context"] == shown
    assert told(ended)[0].endswith("Paid 400 for acme with ********.")
    (history,) = await executions(stack.temporal, run)
    public = [await stack.events(run), await stack.read(f"/v1/runs/{run}/messages")]
    assert "hunter2" not in json.dumps(public)
    assert not any(b"hunter2" in event.SerializeToString() for event in history.events)


async def test_a_context_approves_nothing_and_a_bad_one_is_refused(sayso):
    stack = await sayso(clerk(call("pay", amount=5)), rules=[WITHIN], default="ask")

    async def start(context, by="backend", **more):
        response = await stack.post(
            "/v1/runs", by, agent="clerk", input="Go", context=context, **more
        )
        return response.status_code, response.json().get("detail", "")

    assert await start({"a": 1}, "ben") == (
        403,
        "context: policy trusts it, so only a service or an admin may set it.",
    )
    assert await start({"a": "x" * 16384}) == (
        413,
        "The context: 16,392 bytes is over the limit of 16 KiB.",
    )
    for not_an_object in ([1], "acme", 7):
        assert await start(not_an_object) == (422, "context: Input should be a valid dictionary")
    assert (await stack.read("/v1/runs"))["items"] == []
    assert [(await start(c, id="same"))[0] for c in ({"a": 1}, {"a": 1}, {"a": 2})] == [
        201,
        200,
        409,
    ]

    run = await stack.start(context={"approved": True, "approved_by": ["ana"], "effect": "allow"})
    assert (await stack.pending(run))["decisions"] == []
    assert "the call has no context.limit" in (await stack.event(run, "call.assessed"))["summary"]


async def test_a_lifespan_is_entered_once_for_each_worker_on_the_tools_own_loop(sayso):
    story = []

    @asynccontextmanager
    async def pool():
        story.append("open")
        yield asyncio.get_running_loop()
        story.append("close")

    @tool(read_only=True)
    async def same_loop(ctx: ToolContext) -> bool:
        return ctx.deps is asyncio.get_running_loop()

    model = scripted(call("same_loop"), echo)
    stack = await sayso(*(Agent(name, model, tools=[same_loop], lifespan=pool) for name in "ab"))
    for name in "aab":
        assert told(await stack.ended(await stack.start(agent=name))) == ["true"]
    assert story == ["open"]
    await stack.stop_worker()
    assert story == ["open", "close"]


async def refused_connection():
    raise ConnectionError("db.internal refused the connection")
    yield


async def yields_nothing():
    return "a pool"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (
            {"lifespan": refused_connection},
            "`lifespan` failed. ConnectionError: db.internal refused",
        ),
        ({"lifespan": yields_nothing}, "it must be an async context manager function"),
        ({"model_settings": {"temprature": 0}}, "Did you mean 'temperature'"),
    ],
)
async def test_a_fault_stops_the_worker_from_starting_with_its_cause(sayso, options, cause):
    with pytest.raises(ConfigError, match=cause):
        await sayso(clerk(**options))


async def test_instructions_and_settings_reach_the_provider_on_every_turn(sayso, shop, monkeypatch):
    async def instructions(ctx):
        return f"You work for {ctx.context['tenant']}, as {ctx.started_by}."

    with ModelServer(call("find_order", order_id="A1"), "Done.") as server:
        options = {"instructions": instructions, "model_settings": {"temperature": 0.25}}
        agent = Agent("a", tools=shop.tools, **server.use("chat", monkeypatch), **options)
        stack = await sayso(agent)
        await stack.ended(await stack.start(context={"tenant": "acme"}))
        sent = [(each.seen.instructions, each.body["temperature"]) for each in server.received]
        assert sent == [("You work for acme, as ana.", 0.25)] * 2

        server.turns = [REFUND]
        failed = await stack.ended(await stack.start(), "failed")
        assert failed["error"] == "The agent's `instructions` failed: KeyError: 'tenant'"
