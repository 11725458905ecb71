"""An approval is saved with its tool's claim, or by the workflow if the claim is slow to come."""

import asyncio
import logging

import pytest

from sayso import tool
from sayso.agents.scripted import call
from sayso.core import machine
from sayso.runtime.abandoned import abandon
from tests.support.channels import Receiver
from tests.support.flag import Flag
from tests.support.shop import REFUND, told
from tests.support.stack import eventually


async def waiting_with_no_room_for_tools(sayso, shop, **config):
    stack = await sayso(shop.agent(REFUND), **config)
    request = await stack.pending(await stack.start())
    await stack.stop_worker()
    await stack.start_worker(no_remote_activities=True)
    return stack, request


async def move_ledger_on(stack, request, change):
    """As an execution would have that was then reset, or whose task never completed."""
    state = await stack.ledger.requests.state(request["id"])
    ahead = change(state).but(version=state.version + 1)
    assert (await stack.ledger.requests.save(ahead)).stored is None
    return ahead


def cancelled(state):
    return machine.cancel(state, "settled before a reset", state.opened_at)


async def test_the_approval_is_on_record_once_and_before_its_tool_starts(
    sayso, shop, database_url, caplog
):
    caplog.set_level(logging.INFO, "sayso")
    seen, release, loop = [], Flag(), asyncio.get_running_loop()

    @tool
    async def pay() -> None:
        # A tool runs on another loop, where the test's HTTP connections cannot be used.
        reading = asyncio.run_coroutine_threadsafe(stack.events(run), loop)
        seen.extend(event["kind"] for event in await asyncio.wrap_future(reading))
        await release.wait()

    stack = await sayso(shop.agent(call("pay"), tools=[pay]), database_url=database_url)
    run = await stack.start()
    assert (await stack.approve(await stack.pending(run))).json()["status"] == "approved"

    async def indexed_as_running():
        described = await stack.temporal.get_workflow_handle(run).describe()
        return described.search_attributes["SaysoStatus"] == ["running"]

    await eventually(indexed_as_running)  # So the workflow has saved it too.
    release.set()
    await stack.ended(run)
    assert seen[-3:] == ["decision.accepted", "request.approved", "call.started"]
    assert len(await stack.events(run, "decision.")) == 1
    assert caplog.messages.count("Request approved.") == 1


async def test_reviewers_get_their_answers_while_the_tool_cannot_start(sayso, shop, database_url):
    stack, request = await waiting_with_no_room_for_tools(sayso, shop, database_url=database_url)
    await stack.signal(request, "approve", by="ben")
    assert (await stack.request(request, wait=30))["settled_by"] == "ben"
    assert (await stack.reject(request, "cy")).status_code == 409
    assert shop.refunds == []

    await stack.deploy()
    await stack.ended(request["run_id"])
    assert shop.refunds == [300]


async def test_a_signal_just_behind_the_approval_is_refused(sayso, shop):
    stack, request = await waiting_with_no_room_for_tools(sayso, shop)
    await stack.stop_worker()
    await stack.signal(request, "approve", by="ben")
    await stack.signal(request, "reject", by="cy")
    await stack.start_worker()
    await stack.event(request["run_id"], "decision.refused", "already approved by ben")
    await stack.ended(request["run_id"])
    assert shop.refunds == [300]


async def test_a_cancel_before_the_claim_keeps_the_approval_and_runs_nothing(sayso, shop):
    stack, request = await waiting_with_no_room_for_tools(sayso, shop)
    handle = stack.temporal.get_workflow_handle(run := request["run_id"])
    await stack.signal(request, "approve", by="ben")

    async def tool_is_scheduled():
        return (await handle.describe()).raw_description.pending_activities

    await eventually(tool_is_scheduled)
    await handle.cancel()
    await stack.ended(run, "cancelled")
    assert (await stack.request(request))["status"] == "approved"
    await stack.event(run, "call.cancelled")
    assert shop.refunds == []


@pytest.mark.parametrize("room_for_tools", [True, False])
async def test_an_approval_that_loses_to_the_ledger_runs_nothing(sayso, shop, room_for_tools):
    stack, request = await waiting_with_no_room_for_tools(sayso, shop)
    if room_for_tools:
        await stack.deploy()
    await move_ledger_on(stack, request, cancelled)

    await stack.signal(request, "approve", by="ben")
    await stack.event(request["run_id"], "decision.refused", "cancelled")
    await stack.deploy()
    assert "settled before a reset" in told(await stack.ended(request["run_id"]))[0]
    assert shop.refunds == []


async def test_a_changed_preview_does_not_reopen_a_request_whose_approval_lost(sayso, shop):
    rows = [1]

    @tool(preview=lambda: f"{len(rows)} rows")
    def purge() -> None:
        rows.clear()

    stack = await sayso(shop.agent(call("purge"), tools=[purge]))
    request = await stack.pending(run := await stack.start())
    await move_ledger_on(stack, request, cancelled)
    rows.append(2)
    await stack.signal(request, "approve", by="ben")
    await stack.ended(run)
    assert (await stack.request(request))["status"] == "cancelled"
    assert rows == [1, 2]


async def test_a_signal_is_judged_afresh_if_its_approval_loses_to_a_pending_state(sayso, shop):
    stack, request = await waiting_with_no_room_for_tools(sayso, shop)
    await move_ledger_on(stack, request, lambda state: state)
    await stack.signal(request, "approve", by="ben")
    assert (await stack.request(request, wait=30))["settled_by"] == "ben"
    await stack.deploy()
    await stack.ended(request["run_id"])
    assert shop.refunds == [300]


async def test_channels_hear_of_an_approval_whose_workflow_was_terminated_at_once(sayso, shop):
    def events():
        return [received.body["event"] for received in hook.received]

    with Receiver() as hook:
        channels = {"desk": {"type": "webhook", "url": hook.url}}
        stack = await sayso(shop.agent(REFUND), channels=channels, notify=["desk"])
        request = await stack.pending(run := await stack.start())
        await eventually(events)
        await move_ledger_on(stack, request, lambda state: cancelled(state).but(status="approved"))
        await stack.temporal.get_workflow_handle(run).terminate()
        await abandon(stack.runtime, run, "cancelled", "terminated")
        await eventually(lambda: "hitl.approval.settled" in events())
