"""A model's turn is an ordinary activity, during which the workflow still hears signals."""

import asyncio

import pytest

from sayso import tool
from sayso.agents.models.asking import ask_model
from sayso.agents.scripted import call
from tests.support.flag import Flag
from tests.support.shop import REFUND

LOOKUP = call("find_order", order_id="A1")


@pytest.fixture
def slow_second_turn(monkeypatch):
    began, release = Flag(), Flag()

    async def slow_model(agent, messages, *more):
        if len(messages) > 1:
            began.set()
            await release.wait()
        return await ask_model(agent, messages, *more)

    monkeypatch.setattr("sayso.activities.model.ask_model", slow_model)
    return began, release


async def test_a_signal_is_answered_while_the_model_thinks(sayso, shop, slow_second_turn):
    began, release = slow_second_turn
    stack = await sayso(shop.agent(REFUND))
    request = await stack.pending(run := await stack.start())
    await stack.approve(request)
    await began.wait()
    await stack.signal(request, "reject", by="ben")
    await stack.event(run, "decision.refused", "already approved")
    release.set()
    await stack.ended(run)


async def test_a_cancel_during_a_turn_stops_the_tool_that_it_calls(sayso, shop, slow_second_turn):
    began, release = slow_second_turn
    stack = await sayso(shop.agent(LOOKUP, call("send_confirmation", text="Hello")))
    run = await stack.start()
    await began.wait()
    await stack.temporal.get_workflow_handle(run).cancel()
    release.set()
    await stack.ended(run, "cancelled")
    assert shop.sent == []


async def test_a_turn_that_hangs_in_a_preview_can_be_cancelled(sayso, shop):
    began = Flag()

    async def hang():
        began.set()
        await asyncio.Event().wait()

    @tool(preview=hang)
    def purge() -> str:
        return "Purged."

    stack = await sayso(shop.agent(call("purge"), tools=[purge]))
    run = await stack.start()
    await began.wait()
    await stack.post(f"/v1/runs/{run}/cancel")
    await stack.ended(run, "cancelled")
    assert await stack.events(run, "request.") == []
