"""Quick turns are local activities, and slow ones are not. Both keep the same promises."""

import asyncio
import time

from sayso import tool
from sayso.agents.models import ModelFailure, ask_model
from sayso.agents.scripted import call

LOOKUP = call("find_order", order_id="A1")


async def ordinary_turns(stack, run):
    history = await stack.temporal.get_workflow_handle(run).fetch_history()
    names = [e.activity_task_scheduled_event_attributes.activity_type.name for e in history.events]
    return names.count("take_turn")


async def test_turns_stay_ordinary_until_the_model_has_proved_quick(sayso, shop, monkeypatch):
    stack = await sayso(shop.agent(LOOKUP, LOOKUP))
    for seconds, ordinary in [(0, 3), (60, 0)]:
        monkeypatch.setattr("sayso.activities.pace.QUICK_SECONDS", seconds)
        await stack.ended(run := await stack.start())
        assert await ordinary_turns(stack, run) == ordinary


async def test_a_quick_turn_that_fails_waits_as_told_and_goes_on_as_an_ordinary_one(
    sayso, shop, monkeypatch
):
    monkeypatch.setattr("sayso.activities.pace.QUICK_SECONDS", 60)
    asked = []

    def limited(seen):
        asked.append(time.monotonic())
        if len(asked) == 1:
            raise ModelFailure("Slow down", retryable=True, retry_after=1)
        return "Done."

    stack = await sayso(shop.agent(LOOKUP, limited))
    await stack.ended(run := await stack.start())
    assert asked[1] - asked[0] >= 1
    assert await ordinary_turns(stack, run) == 2


async def test_a_quick_turn_that_hangs_can_still_be_cancelled(sayso, shop, monkeypatch):
    monkeypatch.setattr("sayso.activities.pace.QUICK_SECONDS", 60)
    began = asyncio.Event()

    async def hang():
        began.set()
        await asyncio.Event().wait()

    @tool(preview=hang)
    def purge() -> str:
        return "Purged."

    stack = await sayso(shop.agent(LOOKUP, call("purge"), tools=[purge]))
    run = await stack.start()
    await began.wait()
    await stack.post(f"/v1/runs/{run}/cancel")
    await stack.ended(run, "cancelled")
    assert await stack.events(run, "request.") == []


async def test_a_cancel_during_a_quick_turn_stops_the_tool_that_it_calls(sayso, shop, monkeypatch):
    monkeypatch.setattr("sayso.activities.pace.QUICK_SECONDS", 60)
    began, release = asyncio.Event(), asyncio.Event()

    async def slow_model(*args):
        if len(args[1]) > 1:
            began.set()
            await release.wait()
        return await ask_model(*args)

    monkeypatch.setattr("sayso.activities.model.ask_model", slow_model)
    stack = await sayso(shop.agent(LOOKUP, call("send_confirmation", text="Hello")))
    run = await stack.start()
    await began.wait()
    await stack.temporal.get_workflow_handle(run).cancel()
    release.set()
    await stack.ended(run, "cancelled")
    assert shop.sent == []
