"""One kind of work cannot hold up another, and users' code cannot stop the worker."""

import asyncio
import logging
from typing import Annotated

import pytest
from pydantic import AfterValidator

from sayso import Agent, tool
from sayso.agents.scripted import call, scripted
from sayso.core.runs import timeline
from sayso.core.wire.lanes import Lane
from sayso.runtime.jobs.reconciler import Reconciler
from sayso.worker import Capacity
from tests.support.flag import Flag
from tests.support.model_servers import Loopback, ModelServer, Reply
from tests.support.shop import REFUND, echo, told
from tests.support.stack import eventually


async def with_capacity(stack, **capacity):
    await stack.stop_worker()
    await stack.start_worker(capacity=Capacity(**capacity))
    await stack.runtime.processes.refresh()


async def test_full_lanes_hold_up_no_notice_edit_or_approved_tool_and_say_so(
    sayso, shop, monkeypatch
):
    monkeypatch.setattr(timeline, "NOTABLE_DELAY_SECONDS", 0.2)
    reading, release = [], Flag()

    @tool(read_only=True)
    async def crawl(page: int) -> str:
        reading.append(page)
        await release.wait()

    def think(seen):
        release.block()
        return "Thought."

    with ModelServer(think) as model, Loopback(lambda received: Reply()) as hook:
        thinker = Agent("thinker", **model.use("chat", monkeypatch))
        reader = shop.agent([call("crawl", page=n) for n in range(3)], tools=[crawl], name="reader")
        rule = {"tool": "refund", "effect": "ask", "notify": ["hook"]}
        channels = {"hook": {"type": "webhook", "url": hook.url}}
        stack = await sayso(shop.agent(REFUND), thinker, reader, rules=[rule], channels=channels)
        await with_capacity(stack, slots=dict.fromkeys(Lane, 2))
        run, reads = await stack.start(), await stack.start(agent="reader")
        request = await stack.pending(run)
        await eventually(lambda: len(reading) == 2)
        thinking = [await stack.start(agent="thinker") for _ in range(2)]
        await eventually(lambda: len(model.received) == 2)
        queued = await stack.start(agent="thinker")

        await stack.approve(request, arguments={"order_id": "A1", "amount": 30})
        await eventually(lambda: shop.refunds == [30])
        await stack.event(run, "delivery.sent", "the outcome")
        assert (len(reading), len(model.received)) == (2, 2)

        reconciler = Reconciler(stack.worker_runtime)

        async def said(run_id, work):
            await reconciler.compare()
            return [e for e in await stack.events(run_id, "slot.delayed") if work in e["summary"]]

        await eventually(lambda: said(queued, "model turns"))
        assert len(await eventually(lambda: said(reads, "tools that policy allows"))) == 1
        metrics = (await stack.http.get("/metrics")).text
        assert 'sayso_slots{lane="model"} 2.0' in metrics
        assert 'sayso_backlog{lane="allowed-tool"} 1.0' in metrics
        assert 'sayso_backlog{lane="approved-tool"} 0.0' in metrics

        release.set()
        for each in (run, reads, *thinking, queued):
            await stack.ended(each)
        assert await stack.events(queued, "slot.taken")


async def heartbeats_outlast(stack, run, seconds):
    """Wait until a run's activity has sent a heartbeat this long after it started."""

    async def beat():
        description = (await stack.temporal.get_workflow_handle(run).describe()).raw_description
        for each in description.pending_activities:
            assert each.attempt == 1
            lasted = each.last_heartbeat_time.ToDatetime() - each.last_started_time.ToDatetime()
            return lasted.total_seconds() > seconds
        return False

    await eventually(beat)


async def test_an_async_tool_that_blocks_costs_no_other_tool_its_outcome_and_is_named(
    sayso, shop, caplog
):
    began, blocking, release = [], Flag(), Flag()

    healthily = {"requires_approval": False, "timeout": 4}

    async def repeatable() -> str:
        began.append(True)
        await release.wait()
        await asyncio.sleep(0.05)
        return "Fine."

    @tool(**healthily)
    async def healthy() -> str:
        return await repeatable()

    @tool(requires_approval=False)
    async def careless() -> str:
        async def inner():
            blocking.set()
            release.block()

        await asyncio.gather(inner())

    @tool
    def pay() -> str:
        return "Paid."

    tools = [healthy, tool(repeatable, idempotent=True, **healthily), careless, pay]
    agents = [shop.agent(call(each.name), tools=tools, name=each.name) for each in tools]
    stack = await sayso(*agents)
    paying = await stack.start(agent="pay")
    request = await stack.pending(paying)
    runs = [await stack.start(agent=name) for name in ("healthy", "repeatable")]
    await eventually(lambda: len(began) == 2)
    try:
        runs.append(await stack.start(agent="careless"))
        await blocking.wait()
        assert (await stack.approve(request)).status_code == 200
        await stack.event(paying, "call.succeeded")
        await heartbeats_outlast(stack, runs[0], 5)
    finally:
        release.set()
    assert ([told(await stack.ended(run)) for run in runs[:2]], len(began)) == ([["Fine."]] * 2, 2)
    for run in runs:
        await stack.ended(run)
        assert not await stack.events(run, "call.doubted")
    warnings = [r.getMessage() for r in caplog.records if r.levelno == logging.WARNING]
    assert any("blocked by the tool careless, at " in line for line in warnings)


@pytest.mark.parametrize("where", ["validator", "model", "preview"])
async def test_other_code_of_the_users_cannot_stop_heartbeats(sayso, where):
    release = Flag()

    def block(place, value):
        if place == where:
            release.block()
        return value

    async def preview():
        return block("preview", "Pays.")

    @tool(preview=preview)
    def pay(amount: Annotated[int, AfterValidator(lambda n: block("validator", n))]) -> str: ...

    model = scripted(lambda seen: block("model", call("pay", amount=1)), echo)
    stack = await sayso(Agent("support", model, tools=[pay]))
    await with_capacity(stack, heartbeat=1)
    try:
        run = await stack.start()
        await heartbeats_outlast(stack, run, 0.5)
    finally:
        release.set()
    await stack.pending(run)
    events = (await stack.temporal.get_workflow_handle(run).fetch_history()).events
    timeouts = {
        e.activity_task_scheduled_event_attributes.heartbeat_timeout.seconds for e in events
    }
    assert timeouts == {0, 5}


async def test_work_on_a_busy_lane_beats_more_slowly_and_other_lanes_keep_their_pace(sayso, shop):
    reading, release = [], Flag()

    @tool(requires_approval=False)
    async def crawl(page: int) -> str:
        reading.append(page)
        await release.wait()

    async def timeouts(run):
        events = (await stack.temporal.get_workflow_handle(run).fetch_history()).events
        scheduled = (e.activity_task_scheduled_event_attributes for e in events)
        return {
            each.task_queue.name.removeprefix(
                stack.settings.task_queue
            ): each.heartbeat_timeout.seconds
            for each in scheduled
            if each.task_queue.name
        }

    crawler = shop.agent([call("crawl", page=n) for n in range(30)], tools=[crawl], name="crawler")
    stack = await sayso(shop.agent(call("send_confirmation", text="Hi")), crawler)
    crawling = await stack.start(agent="crawler")
    await eventually(lambda: len(reading) == 30)
    await stack.ended(beside := await stack.start())
    release.set()
    await stack.ended(crawling)
    await stack.ended(after := await stack.start())
    assert await timeouts(beside) == {"-model": 10, "-allowed-tool": 30}
    assert await timeouts(after) == {"-model": 10, "-allowed-tool": 10}


async def test_what_the_last_release_scheduled_on_the_one_queue_is_served(sayso, shop, monkeypatch):
    with Loopback(lambda received: Reply()) as hook:
        rule = {"tool": "refund", "effect": "ask", "notify": ["hook"]}
        agent = shop.agent(call("find_order", order_id="A1"), REFUND)
        stack = await sayso(
            agent, rules=[rule], channels={"hook": {"type": "webhook", "url": hook.url}}
        )
        monkeypatch.setattr(Lane, "task_queue", lambda lane, base: base)
        run = await stack.start()
        request = await stack.pending(run)
        await stack.event(run, "delivery.sent")
        await stack.approve(request, arguments={"order_id": "A1", "amount": 30})
        await stack.ended(run)
    events = (await stack.temporal.get_workflow_handle(run).fetch_history()).events
    queues = {e.activity_task_scheduled_event_attributes.task_queue.name for e in events}
    assert (shop.refunds, queues) == ([30], {"", stack.settings.task_queue})
