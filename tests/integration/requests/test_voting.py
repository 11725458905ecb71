"""Who decides: approvers, quorum, escalation and signals sent by hand."""

from datetime import timedelta

from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from sayso.agents.scripted import call
from tests.support.shop import REFUND, told
from tests.support.stack import eventually


def rule(**terms):
    return {"tool": "refund", "effect": "ask", **terms}


async def test_a_question_cannot_be_approved_but_can_be_declined(sayso, shop):
    stack = await sayso(shop.agent(call("ask_human", question="Why?")))
    run = await stack.start()
    question = await stack.pending(run)
    assert (await stack.approve(question)).status_code == 422
    assert (await stack.reply(question, "  ")).status_code == 422
    await stack.reject(question, reason="Private")
    assert told(await stack.ended(run)) == ["ana declined to answer the question: Private"]


async def test_a_quorum_takes_distinct_people_other_than_the_starter(sayso, shop):
    stack = await sayso(shop.agent(REFUND), rules=[rule(quorum=2, self_approval=False)])
    run = await stack.start(by="backend", on_behalf_of="dee")
    request = await stack.pending(run)
    own = await stack.approve(request, "dee")
    assert (own.status_code, "self-approval" in own.json()["detail"]) == (403, True)
    for _ in range(2):
        response = await stack.approve(request, "ben")
        assert (response.status_code, response.json()["rules"][0]["votes"]) == (200, ["ben"])
    assert (await stack.approve(request, "cy")).json()["status"] == "approved"
    await stack.ended(run)
    assert shop.refunds == [300]


async def test_escalation_adds_approvers_and_keeps_the_votes(sayso, shop, time_skipping):
    escalate = [{"after": "2d", "approvers": ["directors"]}]
    rules = [rule(approvers=["finance"], quorum=2, timeout="3d", escalate=escalate)]
    stack = await sayso(shop.agent(REFUND), on=time_skipping, rules=rules)
    run = await stack.start()
    request = await stack.pending(run)
    await stack.approve(request, "ben")
    assert (await stack.approve(request, "dee")).status_code == 403
    assert (await stack.get(f"/v1/runs/{run}", "dee")).status_code == 404

    await time_skipping.sleep(timedelta(days=2, minutes=1))
    await stack.event(run, "request.escalated", "directors")
    assert len((await stack.read("/v1/requests", "dee", status="pending"))["items"]) == 1
    assert (await stack.approve(request, "dee")).json()["status"] == "approved"


async def test_a_decision_id_gives_the_same_answer_again(sayso, shop):
    stack = await sayso(shop.agent(REFUND))
    run = await stack.start()
    request = await stack.pending(run)
    first = await stack.approve(request, decision_id="d1")
    await stack.ended(run)
    again = await stack.approve(request, decision_id="d1")
    # The first reply may have come while the tool was still running.
    ran = {"call_status": "succeeded", "call_result": again.json()["call_result"]}
    assert (again.status_code, again.json()) == (200, first.json() | ran)
    assert (await stack.reject(request, decision_id="d1")).status_code == 409
    assert (await stack.approve(request, "ben", decision_id="d1")).status_code == 409


async def test_a_bad_signal_is_recorded_and_changes_nothing(sayso, shop):
    stack = await sayso(shop.agent(REFUND), rules=[rule(approvers=["finance"])])
    run, other = await stack.start(), await stack.start()
    request, foreign = await stack.pending(run), await stack.pending(other)
    ben = {"request_id": request["id"], "by": "ben"}
    broken = RawValue(Payload(metadata={"encoding": b"json/plain"}, data=b'{"by": '))
    surrogate = RawValue(Payload(metadata={"encoding": b"json/plain"}, data=b'{"by": "\\ud800"}'))
    bad = [
        [],
        [broken],
        [surrogate],
        ["approve"],
        [ben, ben],
        [{"request_id": request["id"]}],
        [{**ben, "aproved": True}],
        [{**ben, "revision": "one"}],
        [{**ben, "by": "dee"}],
        [{**ben, "by": "nobody"}],
        [{**ben, "by": "backend"}],
        [{**ben, "arguments": {"amount": "x"}}],
        [{**ben, "request_id": "req_none"}],
        [{**ben, "request_id": foreign["id"]}],
    ]
    for count, arguments in enumerate(bad, 1):
        await stack.temporal.get_workflow_handle(run).signal("approve", args=arguments)

        async def recorded(count=count):
            return len(await stack.events(run, "decision.refused")) == count

        await eventually(recorded)
    assert [await stack.request(request), await stack.request(foreign)] == [
        request,
        foreign,
    ]

    await stack.signal(request, "approve", by="ben", arguments={"order_id": "A1", "amount": 7})
    await stack.ended(run)
    assert shop.refunds == [7]


async def test_of_two_queued_decisions_under_one_id_only_the_first_is_told_yes(sayso, shop):
    stack = await sayso(shop.agent(REFUND), rules=[rule(quorum=2)])
    request = await stack.pending(await stack.start())
    await stack.stop_worker()
    for action in ("approve", "reject"):
        await stack.signal(request, action, by="ben", decision_id="d1")
    await stack.start_worker()
    await stack.approve(request, "cy")
    await stack.ended(request["run_id"])
    assert (await stack.approve(request, "ben", decision_id="d1")).status_code == 200
    assert (await stack.reject(request, "ben", decision_id="d1")).status_code == 409
