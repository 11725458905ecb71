"""Deadlines, outages and the order of things."""

from datetime import datetime, timedelta

import pytest
from temporalio.client import WorkflowExecutionStatus

from sayso import tool
from sayso.agents.scripted import call
from tests.support.flag import Flag
from tests.support.histories import marks
from tests.support.model_servers import Loopback, Reply
from tests.support.shop import REFUND, told
from tests.support.stack import eventually

DAY = timedelta(days=1)


def within(timeout, **terms):
    return [{"tool": "refund", "effect": "ask", "timeout": timeout, **terms}]


async def test_approved_on_day_three_and_another_expired_on_day_seven(sayso, shop, time_skipping):
    other = call("refund", order_id="B2", amount=40)
    stack = await sayso(shop.agent([REFUND, other]), on=time_skipping, rules=within("7d"))
    run = await stack.start()
    first = await stack.pending(run, arguments=REFUND.arguments)
    second = await stack.pending(run, arguments=other.arguments)

    await time_skipping.sleep(3 * DAY)
    approved = (await stack.approve(first)).json()
    assert age(approved).days == 3
    await stack.event(run, "call.succeeded")
    await time_skipping.sleep(4 * DAY - timedelta(minutes=5))
    assert (await stack.request(second))["status"] == "pending"
    await time_skipping.sleep(timedelta(minutes=6))

    expired = await stack.request(second, wait=20)
    assert (expired["status"], expired["settled_by"], age(expired)) == ("expired", None, 7 * DAY)
    late = await stack.approve(second)
    assert (late.status_code, late.json()["request_status"]) == (409, "expired")
    result = told(await stack.ended(run))[1]
    assert "nobody answered" in result
    assert "ejected" not in result
    assert shop.refunds == [300]


def age(request):
    return datetime.fromisoformat(request["settled_at"]) - datetime.fromisoformat(
        request["created_at"]
    )


@pytest.mark.parametrize("behind_a_bare_signal", [False, True])
async def test_an_approval_in_time_counts_though_no_worker_returns_until_later(
    sayso, shop, behind_a_bare_signal
):
    stack = await sayso(shop.agent(REFUND), rules=within(3))
    run = await stack.start()
    request = await stack.pending(run)
    await stack.stop_worker()
    if behind_a_bare_signal:
        await stack.signal(request, "approve", by="nobody")
    assert (await stack.approve(request, decision_id="d1")).json()["status"] == "approved"

    async def is_overdue():
        return await stack.runtime.now() > datetime.fromisoformat(request["expires_at"])

    await eventually(is_overdue)
    await stack.start_worker()
    await stack.ended(run)
    assert shop.refunds == [300]
    assert (await stack.approve(request, decision_id="d1")).status_code == 200


@pytest.mark.parametrize("way", ["api", "signal"])
async def test_an_approval_after_the_deadline_is_late_though_no_worker_saw_it_pass(
    sayso, shop, way
):
    stack = await sayso(shop.agent(REFUND), rules=within(2))
    run = await stack.start()
    request = await stack.pending(run)
    await stack.stop_worker()

    async def overdue():
        return await stack.runtime.now() > datetime.fromisoformat(request["expires_at"])

    await eventually(overdue)
    if way == "api":
        assert (await stack.approve(request)).status_code in (202, 409)
    else:
        await stack.signal(request, "approve", by="ana")
    await stack.start_worker()
    await stack.ended(run)
    assert (await stack.request(request))["status"] == "expired"
    assert shop.refunds == []


async def test_a_signal_cannot_give_its_own_time(sayso, shop):
    stack = await sayso(shop.agent(REFUND))
    run = await stack.start()
    request = await stack.pending(run)
    await stack.signal(request, "approve", by="ana", at="0001-01-01T00:00:00+14:00")
    await stack.event(run, "decision.refused", "malformed. at:")
    assert (await stack.approve(request)).status_code == 200


async def test_approving_a_rejected_request_leaves_the_next_one_untouched(sayso, shop):
    stack = await sayso(shop.agent(REFUND, call("refund", order_id="A1", amount=20)))
    run = await stack.start()
    first = await stack.pending(run)
    await stack.reject(first)
    second = await stack.pending(run)
    assert (await stack.approve(first)).status_code == 409
    await stack.signal(first, "approve", by="ana")
    await stack.event(run, "decision.refused")
    assert await stack.request(second) == second
    assert shop.refunds == []


async def test_cancelling_a_run_cancels_its_requests(sayso, shop):
    turn = [REFUND, call("ask_human", question="Why?"), call("send_confirmation", text="x")]
    stack = await sayso(shop.agent(turn))
    run = await stack.start(by="ben")
    requests = [await stack.pending(run, kind=kind) for kind in ("approval", "question")]
    assert (await stack.post(f"/v1/runs/{run}/cancel", "cy")).status_code == 403

    response = await stack.post(f"/v1/runs/{run}/cancel", "ben")
    assert (response.status_code, response.json()["error"]) == (200, "cancelled by ben")
    assert [(await stack.request(r))["status"] for r in requests] == ["cancelled"] * 2
    assert (await stack.approve(requests[0])).status_code == 409
    assert (await stack.post(f"/v1/runs/{run}/cancel", "ben")).status_code == 200

    async def closed():
        status = (await stack.temporal.get_workflow_handle(run).describe()).status
        return status == WorkflowExecutionStatus.CANCELED

    await eventually(closed)
    assert (shop.refunds, shop.sent) == ([], [])


async def test_a_rejection_can_stop_the_run(sayso, shop):
    stack = await sayso(shop.agent([REFUND, call("ask_human", question="Why?")]))
    run = await stack.start()
    question = await stack.pending(run, kind="question")
    await stack.reject(await stack.pending(run, kind="approval"), reason="Fraud", stop_run=True)
    assert "rejected by ana: Fraud" in (await stack.ended(run, "cancelled"))["error"]
    assert (await stack.request(question))["status"] == "cancelled"


async def test_on_timeout_stop_ends_the_run(sayso, shop):
    stack = await sayso(shop.agent(REFUND), rules=within("0.1s", on_timeout="stop"))
    assert "expired" in (await stack.ended(await stack.start(), "cancelled"))["error"]


async def test_a_deny_rule_deployed_during_the_wait_wins(sayso, shop):
    stack = await sayso(shop.agent(REFUND))
    run = await stack.start()
    request = await stack.pending(run)
    await stack.deploy(rules=[{"tool": "refund", "effect": "deny", "reason": "Refunds are frozen"}])
    await stack.approve(request)
    assert told(await stack.ended(run)) == ["Denied by policy, and not run: Refunds are frozen"]
    await stack.event(run, "call.denied", "Refunds are frozen")
    assert shop.refunds == []


async def test_an_allowed_call_that_now_needs_approval_asks_for_it(sayso, shop):
    stack = await sayso(shop.agent([REFUND, call("send_confirmation", text="x")]))
    run = await stack.start()
    request = await stack.pending(run)
    await stack.deploy(rules=[{"tool": "send_confirmation", "effect": "ask"}])
    await stack.approve(request)
    await stack.reject(await stack.pending(run, tool="send_confirmation"))
    await stack.event(run, "call.reassessed", "The policy has changed")
    await stack.ended(run)
    assert shop.sent == []


async def test_while_an_api_and_a_worker_disagree_the_stricter_policy_wins(sayso, shop):
    stack = await sayso(shop.agent(REFUND), default="allow")
    await stack.stop_api()
    stack.config["rules"] = within("1h", approvers=["finance"])
    await stack.start_api()
    await stack.worker_runtime.processes.refresh()
    request = await stack.pending(await stack.start())
    assert request["rules"][0]["approvers"] == ["finance"]

    await stack.stop_api()
    del stack.config["rules"]
    await stack.start_api()
    await stack.worker_runtime.processes.refresh()
    await stack.ended(await stack.start())
    assert shop.refunds == [300]


async def test_a_turn_that_ends_after_its_run_was_cancelled_leaves_nothing_behind(sayso, shop):
    began, release = Flag(), Flag()

    async def slow_preview():
        began.set()
        await release.wait()

    @tool(preview=slow_preview)
    def purge() -> str:
        return "Purged."

    stack = await sayso(shop.agent(call("purge"), tools=[purge]))
    await stack.stop_worker()
    await stack.start_worker(graceful_shutdown_timeout=DAY)  # So that stopping awaits the turn.
    run = await stack.start()
    await began.wait()
    await stack.post(f"/v1/runs/{run}/cancel")
    await stack.ended(run, "cancelled")
    release.set()
    await stack.stop_worker()
    assert [event["kind"] for event in await stack.events(run)] == ["run.started", "run.cancelled"]


async def test_a_vote_in_time_counts_though_its_decider_answers_after_the_deadline(sayso, shop):
    answer = Flag()
    with Loopback(lambda received: answer.block() or Reply(body='{"approved": true}')) as service:
        rules = [{"tool": "refund", "effect": "ask", "decider": "risk", "timeout": "4s"}]
        deciders = {"risk": {"type": "webhook", "url": service.url}}
        stack = await sayso(shop.agent(REFUND), rules=rules, deciders=deciders)
        run = await stack.start()
        await stack.signal(await stack.pending(run), "approve", by="ana")

        async def deadline_has_passed():
            return marks(await stack.temporal.get_workflow_handle(run).fetch_history())[
                "timer_fired"
            ]

        await eventually(deadline_has_passed)
        answer.set()
        await stack.ended(run)
    assert shop.refunds == [300]
