"""One approval, at most one execution."""

import asyncio
import threading

import pytest
from temporalio.api.enums.v1 import EventType

from sayso import tool
from sayso.agents.models.failures import ModelFailure
from sayso.agents.scripted import call
from tests.support.flag import Flag
from tests.support.histories import reset
from tests.support.shop import REFUND, told
from tests.support.stack import eventually

LOOKUP = call("find_order", order_id="A1")


async def has_event(stack, run, kind):
    history = await stack.temporal.get_workflow_handle(run).fetch_history()
    return any(event.HasField(f"{kind}_event_attributes") for event in history.events)


async def test_a_signal_repeated_after_more_turns_and_a_restart_runs_nothing(sayso, shop):
    stack = await sayso(shop.agent(REFUND, LOOKUP, LOOKUP, call("ask_human", question="Done?")))
    run = await stack.start()
    request = await stack.pending(run)
    await stack.signal(request, "approve", by="ana")
    question = await stack.pending(run, kind="question")
    await stack.stop_worker()
    await stack.start_worker()
    await stack.signal(request, "approve", by="ana")
    await stack.event(run, "decision.refused", "already approved by ana")
    await stack.reply(question, "Yes")
    await stack.ended(run)
    assert shop.refunds == [300]


async def test_of_a_racing_approval_and_rejection_exactly_one_wins(sayso, shop, database_url):
    stack = await sayso(shop.agent(REFUND), database_url=database_url)
    await stack.token("ben"), await stack.token("cy")
    approved = 0
    for _ in range(4):
        run = await stack.start()
        request = await stack.pending(run)
        yes, no = await asyncio.gather(stack.approve(request, "ben"), stack.reject(request, "cy"))
        assert sorted([yes.status_code, no.status_code]) == [200, 409]
        loser, winner = (no, "approved by ben") if yes.is_success else (yes, "rejected by cy")
        assert winner in loser.json()["detail"]
        approved += yes.is_success
        await stack.ended(run)
        assert len(shop.refunds) == approved


async def test_a_tool_that_pays_and_then_raises_is_not_retried(sayso, shop):
    paid = []

    @tool
    def pay() -> str:
        paid.append(1)
        raise ConnectionError("receipt lost")

    stack = await sayso(shop.agent(call("pay"), tools=[pay]), default="allow")
    (result,) = told(await stack.ended(await stack.start()))
    assert "ConnectionError: receipt lost\nIt may have had its effect" in result
    assert paid == [1]


@pytest.mark.parametrize(("failures", "result"), [(2, "fine"), (9, "The tool failed: OSError: no")])
async def test_an_idempotent_tool_is_retried_a_bounded_number_of_times(
    sayso, shop, failures, result
):
    tries = []

    @tool(idempotent=True)
    async def sync() -> str:
        tries.append(1)
        if len(tries) <= failures:
            raise OSError("no")
        return "fine"

    stack = await sayso(shop.agent(call("sync"), tools=[sync]), default="allow")
    assert told(await stack.ended(await stack.start()))[0].startswith(result)
    assert len(tries) == 3


class Slow:
    """A sync tool that has its effect, and then hangs until released."""

    def __init__(self, **options):
        self.effects = []
        self.release = threading.Event()

        @tool(**options)
        def pay() -> str:
            self.effects.append(1)
            self.release.wait(60)
            return "paid"

        self.tool = pay


async def test_when_a_worker_is_lost_mid_tool_the_approvers_are_asked(sayso, shop):
    slow = Slow()
    rules = [{"tool": "pay", "effect": "ask", "approvers": ["finance"]}]
    stack = await sayso(shop.agent(call("pay"), tools=[slow.tool]), rules=rules)
    run = await stack.start()
    await stack.approve(await stack.pending(run), "ben")
    await eventually(lambda: slow.effects)
    await stack.stop_worker()
    await stack.start_worker()

    question = await stack.pending(run, kind="question")
    assert "Did it take effect?" in question["question"]
    assert (await stack.reply(question, "No", "dee")).status_code == 403
    await stack.reply(question, "Yes, the bank has it", "cy")
    assert "cy answered: Yes, the bank has it" in told(await stack.ended(run))[0]
    assert slow.effects == [1]


async def test_a_late_result_is_kept_and_withdraws_the_question(sayso, shop, database_url):
    slow = Slow(timeout=0.2)
    agent = shop.agent(call("pay"), tools=[slow.tool])
    stack = await sayso(agent, default="allow", database_url=database_url)
    run = await stack.start()
    question = await stack.pending(run, kind="question")
    slow.release.set()
    assert told(await stack.ended(run)) == ["paid"]
    assert (await stack.request(question))["status"] == "cancelled"
    assert slow.effects == [1]


async def test_an_unknown_outcome_that_nobody_explains_stays_unknown(sayso, shop):
    @tool(timeout=0.1)
    async def pay() -> str:
        await asyncio.Event().wait()

    stack = await sayso(shop.agent(call("pay"), tools=[pay]), default="allow", timeout="0.2s")
    assert "so that is unknown" in told(await stack.ended(await stack.start()))[0]


async def test_an_idempotent_tool_runs_again_after_its_worker_is_lost(sayso, shop):
    slow = Slow(idempotent=True)
    stack = await sayso(shop.agent(call("pay"), tools=[slow.tool]), default="allow")
    run = await stack.start()
    await eventually(lambda: slow.effects)
    await stack.stop_worker()
    await stack.start_worker()
    await eventually(lambda: len(slow.effects) == 2)
    slow.release.set()
    assert told(await stack.ended(run)) == ["paid"]


@pytest.mark.parametrize("signals", [True, False])
@pytest.mark.parametrize(
    "before",
    [
        EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED,
        EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED,
    ],
)
async def test_a_reset_reuses_the_stored_turn_approval_and_result(sayso, shop, before, signals):
    amounts = iter([300, 999])
    stack = await sayso(
        shop.agent(lambda seen: call("refund", order_id="A1", amount=next(amounts)))
    )
    run = await stack.start()
    await stack.approve(await stack.pending(run))
    await stack.ended(run)

    await reset(stack, run, before=before, signals=signals)
    assert (await stack.temporal.get_workflow_handle(run).result())["status"] == "completed"
    assert told(await stack.ended(run)) == ["Refunded 300 on A1."]
    assert shop.refunds == [300]
    assert len(await stack.events(run, "request.opened")) == 1


async def test_a_reset_keeps_a_waiting_request_and_its_votes(sayso, shop):
    rules = [{"tool": "refund", "effect": "ask", "quorum": 2}]
    stack = await sayso(shop.agent(REFUND), rules=rules)
    run = await stack.start()
    request = await stack.pending(run)
    await stack.approve(request, "ben")
    await reset(stack, run, before=EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED)
    await stack.approve(request, "cy")
    await stack.ended(run)
    assert [vote["by"] for vote in (await stack.request(request))["decisions"]] == ["ben", "cy"]
    assert shop.refunds == [300]


@pytest.mark.parametrize("stamp", [{}, {"decision_id": "early"}])
async def test_a_reset_does_not_count_a_decision_that_was_refused(sayso, shop, stamp):
    rules = [{"tool": "refund", "effect": "ask", "quorum": 2}]
    stack = await sayso(shop.agent(REFUND), rules=rules)
    run = await stack.start()
    request = await stack.pending(run)
    await stack.signal(request, "approve", by="cy", revision=2, **stamp)
    await stack.event(run, "decision.refused")
    await stack.approve(request, "ben", arguments={"order_id": "A1", "amount": 900})

    await reset(stack, run, before=EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED)
    assert (await stack.reject(request, "dee")).status_code == 200
    await stack.ended(run)
    assert shop.refunds == []


async def test_a_cancel_just_after_a_reset_leaves_nothing_pending_or_unanswered(sayso, shop):
    stack = await sayso(shop.agent(REFUND))
    run = await stack.start()
    request = await stack.pending(run)
    await eventually(lambda: has_event(stack, run, "timer_started"))
    await stack.stop_worker()
    await reset(stack, run, before=EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED)
    await stack.temporal.get_workflow_handle(run).cancel()
    await stack.signal(request, "approve", by="ben")
    await stack.start_worker()
    await stack.ended(run, "cancelled")
    # One workflow task brings both, and either may reach the ledger first.
    ended = await stack.request(request)
    assert ended["call_status"] == "cancelled"
    if ended["status"] != "approved":
        await stack.event(run, "decision.refused", "cancelled")
    assert shop.refunds == []


async def test_a_reset_revives_a_failed_run_without_paying_again(sayso, shop):
    outage = [ModelFailure("Bad key")]

    def flaky(seen):
        if outage:
            raise outage.pop()
        return call("ask_human", question="Back?")

    stack = await sayso(shop.agent(REFUND, flaky))
    run = await stack.start()
    await stack.approve(await stack.pending(run))
    assert (await stack.ended(run, "failed"))["error"] == "Bad key"

    await reset(stack, run, before=EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED)
    await stack.event(run, "run.reset")
    await stack.reply(await stack.pending(run), "Yes")
    assert told(await stack.ended(run)) == ["Yes"]
    assert shop.refunds == [300]


async def test_cancelling_waits_for_a_tool_that_has_started_and_records_it(
    sayso, shop, monkeypatch
):
    monkeypatch.setattr("sayso.services.runs.CONFIRM_SECONDS", 0.3)
    slow = Slow()
    stack = await sayso(shop.agent(call("pay"), tools=[slow.tool]), default="allow")
    run = await stack.start()
    await eventually(lambda: slow.effects)
    assert (await stack.post(f"/v1/runs/{run}/cancel")).status_code == 202
    slow.release.set()
    await stack.ended(run, "cancelled")
    assert [e["kind"] for e in await stack.events(run)][-2:] == ["call.succeeded", "run.cancelled"]


async def test_a_tool_does_not_start_after_a_cancel_that_came_during_its_preview(sayso, shop):
    previews, release, purged = [], Flag(), []

    async def count():
        previews.append(1)
        if len(previews) == 2:
            await release.wait()
        return "2 rows"

    @tool(preview=count)
    def purge() -> None:
        purged.append(1)

    stack = await sayso(shop.agent(call("purge"), tools=[purge]))
    run = await stack.start()
    await stack.approve(await stack.pending(run))
    await eventually(lambda: len(previews) == 2)
    await stack.post(f"/v1/runs/{run}/cancel")
    release.set()
    await stack.ended(run, "cancelled")
    assert purged == []


async def test_an_approved_call_waits_aloud_for_a_worker_that_has_its_agent(sayso, shop):
    stack = await sayso(agent := shop.agent(REFUND))
    run = await stack.start()
    request = await stack.pending(run)
    stack.agents = [shop.agent(name="renamed")]
    await stack.deploy()
    await stack.approve(request)
    await stack.event(run, "call.delayed", "serves the agent 'support'")
    stack.agents = [agent]
    await stack.deploy()
    await stack.ended(run)
    assert shop.refunds == [300]


async def test_a_reset_after_a_terminate_runs_a_read_again_that_was_stopped(
    sayso, shop, monkeypatch
):
    monkeypatch.setattr("sayso.runtime.jobs.reconciler._PASS_SECONDS", 3600)
    began, stopped = [], Flag()

    @tool(read_only=True)
    async def report() -> str:
        began.append(True)
        try:
            await (asyncio.Event().wait() if len(began) == 1 else asyncio.sleep(0))
        finally:
            stopped.set()
        return "Read."

    stack = await sayso(shop.agent(call("report"), tools=[report]))
    run = await stack.start()
    await eventually(lambda: began)
    await stack.temporal.get_workflow_handle(run).terminate()
    await stopped.wait()
    await reset(stack, run, before=EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED)
    assert told(await stack.ended(run)) == ["Read."]
