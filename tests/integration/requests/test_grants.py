"""The calls that a grant lets run. tests/api has the bounds of a grant."""

import asyncio
from functools import partial

from temporalio.client import Client

from sayso.agents.scripted import call
from sayso.runtime.temporal.payloads import CONVERTER
from tests.support.shop import told
from tests.support.stack import eventually

MEDIUM = {"name": "medium", "tool": "refund", "effect": "ask", "approvers": ["finance"]}
LARGE = {**MEDIUM, "name": "large", "when": "args.amount > 1000", "approvers": ["directors"]}
ABSURD = {"name": "absurd", "tool": "refund", "when": "args.amount > 9999", "effect": "deny"}


def refund(amount):
    return call("refund", order_id="A1", amount=amount)


async def granted(sayso, shop, grant, **config):
    """A stack whose runs refund the amount in their input, after ben has given a grant."""
    stack = await sayso(
        shop.agent(lambda seen: refund(seen.input)), **{"rules": [MEDIUM], **config}
    )
    run = await stack.start("1")
    response = await stack.approve(
        await stack.pending(run), "ben", grant={"scope": "agent", **grant}
    )
    assert response.status_code == 200, response.text
    await stack.ended(run)
    return stack


async def asks(stack, amount, **start):
    """Whether a new run has to wait for a person."""
    run = await stack.start(str(amount), **start)

    async def outcome():
        events = await stack.temporal.get_workflow_handle(run).fetch_history()
        if any(event.HasField("timer_started_event_attributes") for event in events.events):
            return "asks"
        return (await stack.read(f"/v1/runs/{run}"))["status"] == "completed"

    return await eventually(outcome) == "asks"


async def test_a_grant_covers_its_own_run_by_default(sayso, shop, database_url):
    stack = await sayso(shop.agent(refund(1), refund(2)), database_url=database_url)
    run = await stack.start()
    await stack.approve(await stack.pending(run), "ben", grant={})
    await stack.ended(run)
    assert shop.refunds == [1, 2]
    await stack.event(run, "decision.accepted", "A grant from ben met default")
    assert await asks(stack, 1)
    assert [g["status"] for g in (await stack.read("/v1/grants"))["items"]] == ["expired"]


async def test_a_grant_meets_no_deny_and_no_stricter_rule(sayso, shop):
    stack = await granted(sayso, shop, {}, rules=[MEDIUM, LARGE, ABSURD])
    assert not await asks(stack, 50)
    assert await asks(stack, 5000)
    assert told(await stack.ended(await stack.start("10000")))[0].startswith("Denied")
    assert shop.refunds == [1, 50]


async def test_a_grant_does_not_cover_the_same_name_on_another_server(sayso, shop):
    stack = await sayso(shop.agent())

    async def opened(server):
        body = {"agent": "bot", "server": server, "tool": "pay", "arguments": {}}
        return (await stack.post("/v1/requests", "backend", **body)).json()

    await stack.approve(await opened("bank"), grant={"scope": "agent"})
    other, same = await opened("casino"), await opened("bank")
    assert (await stack.request(same, wait=20))["status"] == "approved"
    assert (await stack.reject(other)).status_code == 200
    assert (await stack.read("/v1/grants"))["items"][0]["used"] == 1


async def test_a_granted_call_waits_for_the_gated_call_before_it(sayso, shop):
    rules = [MEDIUM, {"tool": "send_confirmation", "effect": "ask"}]
    confirm = call("send_confirmation", text="Done")
    stack = await sayso(shop.agent(confirm, [refund(5), confirm]), rules=rules)
    run = await stack.start()
    await stack.approve(await stack.pending(run), grant={})
    await stack.reject(await stack.pending(run, tool="refund"), "ben")
    assert told(await stack.ended(run))[1].startswith("Skipped")
    assert shop.sent == ["Done"]


async def test_fifty_runs_race_for_ten_uses_and_exactly_ten_get_one(
    sayso, shop, postgres, temporal_server
):
    stack = await granted(sayso, shop, {"uses": 10}, database_url=postgres.new_database())
    # A second worker, with connections of its own.
    stack.temporal = await Client.connect(temporal_server.address, data_converter=CONVERTER)
    await stack.start_worker()

    async def is_started(id):
        # On a busy machine the last of a burst may get a 503, and is sent again under its id.
        response = await stack.post("/v1/runs", agent="support", input="2", id=id)
        assert response.status_code in (200, 201, 503), response.text
        return response.is_success

    ids = [f"{stack.settings.task_queue}-{number}" for number in range(50)]
    await asyncio.gather(*(eventually(partial(is_started, id), 120) for id in ids))

    async def every_run_has_ended_or_waits():
        statuses = [run["status"] for run in (await stack.read("/v1/runs", limit=99))["items"]]
        return statuses.count("completed") >= 11 and "running" not in statuses and statuses

    statuses = await eventually(every_run_has_ended_or_waits, 120)
    assert (statuses.count("completed"), statuses.count("waiting")) == (11, 40)
    assert (await stack.read("/v1/grants"))["items"][0]["used"] == 10
    assert shop.refunds == [1] + [2] * 10
