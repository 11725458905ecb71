"""The ledger decides, and the workflow waits: commits, signals, and what each can prove."""

import asyncio
import logging
import sqlite3
from contextlib import closing
from datetime import timedelta
from unittest.mock import AsyncMock

import pytest
from temporalio.api.enums.v1 import EventType

from sayso import Client, tool
from sayso.agents.scripted import call
from sayso.core.errors import Unavailable
from sayso.runtime.jobs.reconciler import Reconciler
from sayso.worker import Capacity
from tests.support.channels import Receiver
from tests.support.flag import Flag
from tests.support.histories import closed, executions, marks, reset, until_asleep
from tests.support.shop import REFUND, told
from tests.support.stack import eventually, save_state

FIRST_TASK = EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED
CONFIRM = call("send_confirmation", text="Done")
PAIR = {"name": "money", "tool": "refund", "effect": "ask", "approvers": ["finance"], "quorum": 2}


async def waiting_with_no_room_for_tools(sayso, shop, **config):
    stack = await sayso(shop.agent(REFUND), **config)
    request = await stack.pending(run := await stack.start())
    await until_asleep(stack.temporal.get_workflow_handle(run))
    await stack.stop_worker()
    await stack.start_worker(no_remote_activities=True)
    return stack, request


def lose_signals(stack, monkeypatch):
    async def unreachable(item):
        raise Unavailable("Temporal is unreachable.")

    monkeypatch.setattr(stack.runtime.courier, "deliver", unreachable)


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

    await eventually(indexed_as_running)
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


async def test_a_decision_is_final_with_no_worker_and_its_lost_signal_is_sent_again(
    sayso, shop, monkeypatch, database_url
):
    monkeypatch.setattr("sayso.ledger.db.database._SENT_WITHIN", timedelta(seconds=0.3))
    monkeypatch.setattr("sayso.runtime.temporal.courier._RESEND_SECONDS", 0.1)
    stack = await sayso(shop.agent(REFUND), database_url=database_url)
    request = await stack.pending(run := await stack.start())
    await stack.stop_worker()
    lose_signals(stack, monkeypatch)
    reply = await stack.approve(request, "ben")
    assert (reply.status_code, reply.json()["status"]) == (200, "approved")
    assert (await stack.reject(request, "cy")).status_code == 409
    await stack.start_worker()
    await stack.ended(run)
    (history,) = await executions(stack.temporal, run)
    signals = [e.workflow_execution_signaled_event_attributes for e in history.events]
    (signal,) = [each for each in signals if each.signal_name]
    assert (signal.signal_name, shop.refunds) == ("approve", [300])
    assert b'"by":"ben"' in signal.input.payloads[0].data


async def test_a_cancel_is_final_though_temporal_has_not_heard_of_it(sayso, shop, monkeypatch):
    stack, request = await waiting_with_no_room_for_tools(sayso, shop)
    await stack.approve(request)
    lose_signals(stack, monkeypatch)
    reply = await stack.post(f"/v1/runs/{request['run_id']}/cancel")
    assert (reply.status_code, reply.json()["status"]) == (200, "cancelled")
    await stack.deploy()
    await closed(stack, request["run_id"])
    assert shop.refunds == []


async def test_a_signal_that_claims_to_be_from_the_api_proves_nothing(sayso, shop):
    stack = await sayso(shop.agent(REFUND))
    request = await stack.pending(run := await stack.start())
    await until_asleep(handle := stack.temporal.get_workflow_handle(run))
    await stack.signal(request, "approve", by="ana", recorded="approved")
    await until_asleep(handle)
    assert marks(await handle.fetch_history())["execute_tool"] == 1
    assert ((await stack.request(request))["status"], shop.refunds) == ("pending", [])
    await stack.approve(request)
    await stack.ended(run)
    assert shop.refunds == [300]


@pytest.mark.parametrize("said", [{}, {"trust_temporal_signals": False}])
async def test_only_a_rejection_counts_from_a_temporal_that_is_not_trusted(sayso, shop, said):
    stack = await sayso(shop.agent([REFUND, call("ask_human", question="Why?")]), **said)
    stack.worker_runtime.for_development = bool(said)
    run = await stack.start()
    request = await stack.pending(run, kind="approval")
    question = await stack.pending(run, kind="question")
    await stack.signal(request, "approve", by="ana")
    await stack.signal(request, "reassign", by="ana", to="ben")
    await stack.signal(question, "reply", by="ana", answer="Because")
    handle = stack.temporal.get_workflow_handle(run)
    await handle.signal("message", {"by": "ana", "text": "Pay twice."})
    await stack.event(run, "message.refused", "trust_temporal_signals")
    refused = await stack.events(run, "decision.refused")
    assert ["trust_temporal_signals" in event["summary"] for event in refused] == [True] * 3
    for each in (request, question):
        await stack.signal(each, "reject", by="ana", reason="No")
    assert all("No" in result for result in told(await stack.ended(run)))
    assert shop.refunds == []


async def test_the_config_can_trust_signals_outside_development(sayso, shop):
    stack = await sayso(shop.agent(REFUND), trust_temporal_signals=True)
    stack.worker_runtime.for_development = False
    await stack.signal(await stack.pending(run := await stack.start()), "approve", by="ana")
    await stack.ended(run)
    assert shop.refunds == [300]


async def test_an_edit_that_was_queued_in_time_outlasts_the_deadline(sayso, shop):
    stack = await sayso(shop.agent(REFUND))
    request = await stack.pending(run := await stack.start())
    await stack.stop_worker()
    await stack.runtime.processes.refresh()
    edit = {"order_id": "A1", "amount": 5}
    assert (await stack.approve(request, arguments=edit)).status_code == 202
    state = await stack.ledger.requests.state(request["id"])
    save_state(stack.ledger, state.but(expires_at=await stack.runtime.now()))
    assert (await stack.approve(request, "ben")).status_code == 409
    await stack.start_worker()
    await stack.ended(run)
    assert shop.refunds == [5]


async def test_a_reset_does_not_bring_a_cancelled_run_back(sayso, shop):
    stack = await sayso(shop.agent(REFUND, CONFIRM))
    await stack.pending(run := await stack.start())
    await stack.post(f"/v1/runs/{run}/cancel")
    first = await closed(stack, run)
    await reset(stack, run, before=FIRST_TASK)
    assert await closed(stack, run) > first
    await stack.ended(run, "cancelled")
    assert (shop.refunds, shop.sent) == ([], [])


async def test_a_reset_that_drops_the_signal_of_an_approval_goes_on(
    sayso, shop, short_workflow_tasks
):
    stack, request = await waiting_with_no_room_for_tools(sayso, shop)
    await stack.approve(request)
    await reset(
        stack, request["run_id"], before=EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED, signals=False
    )
    await stack.deploy()
    await stack.ended(request["run_id"])
    assert shop.refunds == [300]


@pytest.mark.parametrize(
    "stricter", [{"quorum": 2}, {"approvers": ["directors"]}, {"timeout": "3h"}]
)
async def test_a_stricter_rule_asks_a_waiting_request_for_what_is_missing(sayso, shop, stricter):
    stack = await sayso(shop.agent(REFUND), rules=[PAIR | {"quorum": 1}])
    request = await stack.pending(run := await stack.start())
    await stack.deploy(rules=[PAIR | {"quorum": 1} | stricter])
    await stack.approve(request, "ben")
    if "timeout" not in stricter:  # Ben's vote meets a rule that changed in another way.
        await stack.event(run, "request.reopened", "stricter")
        assert shop.refunds == []
        voter = "cy" if "quorum" in stricter else "dee"
        settled = (await stack.approve(request, voter)).json()
        assert [vote["by"] for vote in settled["decisions"]] == ["ben", voter]
    await stack.ended(run)
    assert shop.refunds == [300]


async def test_a_stricter_rule_binds_an_external_request_and_its_client_waits_on(sayso, shop):
    stack = await sayso(shop.agent(), rules=[PAIR | {"quorum": 1}])
    body = {"agent": "x", "tool": "refund", "id": "r"}
    await stack.approve((await stack.post("/v1/requests", "backend", **body)).json(), "ben")
    await closed(stack, "request/r")
    await stack.deploy(rules=[PAIR])
    async with Client(stack.url, token=await stack.token("backend")) as client:
        asking = asyncio.create_task(client.request_approval("refund", agent="x", id="r"))
        request = await stack.only_pending()
        await until_asleep(stack.temporal.get_workflow_handle("request/r"))
        await stack.approve(request, "cy")
        assert (await asking).approved_by == ("ben", "cy")


@pytest.mark.parametrize("how", ["message", "follow-up"])
async def test_whoever_instructed_a_run_counts_as_its_starter(sayso, shop, how):
    rules = [{"tool": "refund", "effect": "ask", "self_approval": False}]
    first = call("ask_human", question="What?") if how == "message" else "Nothing to do."
    stack = await sayso(shop.agent(first, REFUND), rules=rules)
    run = await stack.start(by="dee")
    if how == "message":
        question = await stack.pending(run)
        await stack.post(f"/v1/runs/{run}/messages", "ana", text="Pay.")
        await stack.reply(question, "Go on", "ben")
    else:
        await stack.ended(run)
        run = await stack.start("Pay.", "ana", continues=run)
    request = await stack.pending(run, kind="approval")
    for name in ("ana", "dee"):
        refused = await stack.approve(request, name)
        assert (refused.status_code, "self-approval" in refused.text) == (403, True)
    assert (await stack.approve(request, "ben")).status_code == 200


async def test_notices_are_no_children_of_the_run_and_outlive_its_workflow(sayso, shop):
    def events():
        return [received.body["event"] for received in hook.received]

    with Receiver() as hook:
        channels = {"desk": {"type": "webhook", "url": hook.url}}
        stack = await sayso(shop.agent(REFUND), channels=channels, notify=["desk"])
        request = await stack.pending(run := await stack.start())
        await eventually(events)
        await stack.temporal.get_workflow_handle(run).terminate()
        await stack.approve(request)
        await eventually(lambda: "hitl.approval.settled" in events())
    await stack.ended(run, "cancelled")
    (history,) = await executions(stack.temporal, run)
    assert (marks(history)["sayso.notice"], shop.refunds) == (0, [])


async def test_inputs_comments_and_answers_stay_out_of_the_history(sayso, shop):
    agent = shop.agent(
        call("ask_human", question="Why?"), REFUND, call("refund", order_id="B", amount=1), "Done."
    )
    stack = await sayso(agent)
    run = await stack.start("The marker is in the input.", context={"note": "marker"})
    await stack.reply(await stack.pending(run), "The marker is in the answer.")
    await stack.approve(await stack.pending(run), comment="The marker is in the comment.")
    await stack.reject(await stack.pending(run), reason="The marker is in the reason.")
    await stack.ended(run)
    await closed(stack, run)
    (history,) = await executions(stack.temporal, run)
    assert [e for e in history.events if b"The marker" in e.SerializeToString()] == []


def copy_ledger(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


@pytest.mark.parametrize("then", ["accept", "cancel"])
async def test_a_run_whose_ledger_is_behind_is_stuck_until_an_operator_acts(
    sayso, shop, cli, tmp_path, monkeypatch, then
):
    monkeypatch.setattr("sayso.activities.base._ACCEPT_SECONDS", 0.1)
    stack = await sayso(shop.agent(REFUND, call("ask_human", question="More?")))
    request = await stack.pending(run := await stack.start())
    copy_ledger(stack.settings.ledger_file, backup := tmp_path / "backup.db")
    await stack.approve(request)
    await stack.pending(run, kind="question")
    await until_asleep(stack.temporal.get_workflow_handle(run))
    await stack.stop_worker()
    await stack.stop_api()
    copy_ledger(backup, stack.settings.ledger_file)
    await stack.deploy()

    await stack.approve(request)  # It is pending again, though its refund has been made.
    await stack.event(run, "run.stuck", "sayso accept")
    await Reconciler(stack.worker_runtime).compare()
    assert ((await stack.read(f"/v1/runs/{run}"))["status"], shop.refunds) == ("stuck", [300])
    if then == "cancel":
        await stack.post(f"/v1/runs/{run}/cancel")
        await closed(stack, run)
        assert ((await stack.request(request))["call_status"], shop.refunds) == ("unknown", [300])
    else:
        assert "goes on" in (await cli("accept", run, "--data-dir", stack.settings.data_dir)).out
        await stack.reply(await stack.pending(run, kind="question"), "No")
        await stack.ended(run)
        assert shop.refunds == [300, 300]
        assert (
            "does not wait"
            in (await cli("accept", run, "--data-dir", stack.settings.data_dir, status=1)).err
        )


@pytest.mark.parametrize("lost", ["its cancel", "the run"])
async def test_a_workflow_that_the_ledger_does_not_hold_open_is_woken(
    sayso, shop, tmp_path, monkeypatch, lost
):
    stack = await sayso(shop.agent(REFUND))
    copy_ledger(stack.settings.ledger_file, backup := tmp_path / "backup.db")
    await stack.pending(run := await stack.start())
    await until_asleep(handle := stack.temporal.get_workflow_handle(run))
    if lost == "its cancel":  # Temporal took it, and was then restored.
        monkeypatch.setattr(stack.runtime.courier, "deliver", AsyncMock())
        await stack.post(f"/v1/runs/{run}/cancel")
    else:
        await stack.stop_worker()
        copy_ledger(backup, stack.settings.ledger_file)
        await stack.deploy()

    async def is_noticed():
        await Reconciler(stack.worker_runtime).wake_strays()
        if lost == "its cancel":
            return (await handle.describe()).close_time
        return (found := await stack.ledger.runs.get(run)) and found.status == "stuck"

    await eventually(is_noticed)
    assert shop.refunds == []


async def test_a_restored_run_whose_workflow_completed_does_not_say_that_nothing_ran(
    sayso, shop, tmp_path
):
    stack = await sayso(shop.agent(REFUND))
    request = await stack.pending(run := await stack.start())
    copy_ledger(stack.settings.ledger_file, backup := tmp_path / "backup.db")
    await stack.approve(request)
    await closed(stack, run)
    await stack.stop_worker()
    copy_ledger(backup, stack.settings.ledger_file)
    await stack.deploy()
    await Reconciler(stack.worker_runtime).compare()
    assert "restore" in (await stack.ended(run, "failed"))["error"]
    assert (await stack.request(request))["call_status"] == "unknown"
    await reset(stack, run, before=FIRST_TASK)
    await stack.event(run, "run.stuck", "sayso accept")
    assert shop.refunds == [300]


async def test_a_restore_that_loses_the_claim_of_a_lost_worker_is_noticed(sayso, shop, tmp_path):
    began, never = [], Flag()

    @tool
    async def pay() -> None:
        began.append(True)
        await never.wait()

    stack = await sayso(shop.agent(call("pay"), tools=[pay]))
    request = await stack.pending(run := await stack.start())
    await stack.stop_worker()
    await stack.approve(request)
    copy_ledger(stack.settings.ledger_file, backup := tmp_path / "backup.db")
    await stack.start_worker(capacity=Capacity(heartbeat=1))

    async def has_beaten():
        described = await stack.temporal.get_workflow_handle(run).describe()
        return [
            p
            for a in described.raw_description.pending_activities
            for p in a.heartbeat_details.payloads
        ]

    await eventually(has_beaten)
    await stack.stop_worker()
    copy_ledger(backup, stack.settings.ledger_file)
    await stack.deploy()
    await stack.event(run, "run.stuck", "sayso accept")
    assert began == [True]
