"""One scenario for each path through the workflows."""

import json
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

from temporalio.api.enums.v1 import EventType
from temporalio.worker import Worker

from sayso.core.errors import Unavailable
from sayso.core.people.members import Account
from sayso.core.wire.names import NOTICE_WORKFLOW, RUN_WORKFLOW, WORKFLOW_FORMAT
from sayso.services.sign_in import proof_of_account
from tests.replay.caller import Caller
from tests.replay.world import ISSUER, refund
from tests.support.concierge import Customer
from tests.support.flag import Flag
from tests.support.histories import closed, executions
from tests.support.histories import reset as reset_to
from tests.support.model_servers import Loopback, Reply
from tests.support.stack import eventually
from tests.support.uploads import PDF

QUESTION = ["ask_human", {"question": "Which order?", "choices": ["A1", "B2"]}]
SEVERAL = ["ask_human", QUESTION[1] | {"multiple": True}]
FORM = ["deliver", {}]
DELEGATION = ["support", {"task": json.dumps([[refund("plain")]])}]
LEAD = {"agent": "lead", "context": {"tenant": "acme"}}
STRICTER = [{"tool": "refund", "effect": "ask", "approvers": ["finance"], "quorum": 2}]
SCENARIOS = {}
ON_SHORT_HISTORIES = (
    "continue-as-new",
    "continued",
    "waiting-continued",
    "slow-tool-beside-reminders",
    "sub-agent-continue-as-new",
    "sub-agent-continued",
)


def scenario(function):
    """With no value returned, the workflow to record is the run's latest execution."""
    SCENARIOS[function.__name__.replace("_", "-")] = function
    return function


@scenario
async def allowed_and_denied(s):
    await s.start([["find_order", {}], refund("allowed")], [refund("denied"), ["nonsense", {}]])


@scenario
async def joined_reads(s):
    """Three turns of reads, and the turn that asks, are one activity."""
    await s.start(*[[["find_order", {}]]] * 3, [refund("plain")])
    await s.decide("approve", await s.pending())


@scenario
async def approve(s):
    await s.decide("approve", await s.asks(refund("plain"), refund("allowed")))


@scenario
async def approve_by_hand(s):
    request = await s.asks(refund("plain"))
    await s.workflow().signal("approve", "not an object")
    await s.stack.signal({**request, "id": "req_unknown"}, "approve", by="ana")
    await s.stack.signal(request, "approve", by="stranger")
    await s.stack.signal(request, "approve", by="ana")


@scenario
async def edit(s):
    await s.decide("approve", await s.asks(refund("plain")), arguments=refund("plain", 120)[1])


@scenario
async def queued_edit(s):
    request = await s.asks(refund("plain"))
    async with s.without_worker():
        queued = await s.stack.approve(request, arguments=refund("plain", 120)[1])
        assert queued.status_code == 202, queued.text


@scenario
async def decided_without_worker(s):
    request = await s.asks(refund("pair"))
    async with s.without_worker():
        await s.decide("approve", request, "ben")
        await s.decide("approve", request, "cy")


@scenario
async def untrusted_signal(s):
    async with s.deployed(trust_temporal_signals=False):
        request = await s.asks(refund("plain"))
        await s.stack.signal(request, "approve", by="ana")
        await s.stack.event(s.name, "decision.refused", "trust_temporal_signals")
        await s.stack.signal(request, "reject", by="ana")
        await s.workflow().result()


@scenario
async def stricter_rule(s):
    request = await s.asks(refund("plain"))
    async with s.deployed(rules=STRICTER):
        await s.decide("approve", request, "ben")
        await s.decide("approve", await s.pending(), "cy")
        await s.workflow().result()


@scenario
async def external_stricter_rule(s):
    """The second execution, which a claim starts for the vote that is now missing."""
    request = await s.external(tool="refund", arguments=refund("plain")[1])
    await s.decide("approve", request, "ben")
    await (handle := s.workflow(f"request/{s.name}")).result()
    async with s.deployed(rules=STRICTER):
        claim = await s.stack.post(f"/v1/requests/{s.name}/claim", "backend")
        assert claim.json()["code"] == "unapproved"
        await s.waits(handle.id)
        await s.decide("approve", request, "cy")
        await handle.result()
    return handle


@scenario
async def reject(s):
    await s.start([refund("plain"), refund("allowed")], [refund("plain")])
    await s.decide("reject", await s.pending(), reason="Too much")


@scenario
async def reject_and_stop(s):
    await s.decide("reject", await s.asks(refund("plain")), stop_run=True)


@scenario
async def reply(s):
    await s.decide("reply", await s.asks(QUESTION), answer="A1")


@scenario
async def tool_asks(s):
    await s.decide("reply", await s.asks(["book", {}]), answer="Monday")


@scenario
async def parallel(s):
    await s.start([refund("plain", 1), refund("plain", 2), QUESTION])
    await s.decide("reply", await s.pending(kind="question"), answer="B2")
    await s.decide("reject", await s.pending(arguments=refund("plain", 2)[1]))
    await s.decide("approve", await s.pending())


@scenario
async def expire(s):
    await s.start([refund("brief")], [refund("fatal")])


@scenario
async def quorum(s):
    request = await s.asks(refund("pair"))
    await s.decide("approve", request, "ben")
    await s.decide("approve", request, "cy")


@scenario
async def escalate(s):
    await s.decide("approve", await _escalated(s), "dee")


@scenario
async def remind(s):
    request = await s.asks(refund("nagging"))
    await s.stack.event(s.name, "request.reminded")
    await s.decide("approve", request)


@scenario
async def cancel(s):
    await s.asks(refund("plain"))
    await s.workflow().cancel()


@scenario
async def cancel_through_api(s):
    await s.asks(refund("plain"), refund("pair"))
    await s.waits()
    await s.stack.post(f"/v1/runs/{s.name}/cancel")


@scenario
async def cancel_beside_a_running_tool(s):
    s.world.sent = Flag()
    await s.decide("approve", await s.asks(["transfer", {}]))
    await s.stack.event(s.name, "call.started")
    assert (await s.stack.post(f"/v1/runs/{s.name}/cancel")).status_code == 202
    await s.has("finish_run")
    s.world.sent.set()


@scenario
async def grant(s):
    await s.start([refund("plain", 1)], [refund("plain", 2)])
    await s.decide("approve", await s.pending(), grant={"scope": "run"})


@scenario
async def decider(s):
    await s.start([refund("judged")])


@scenario
async def preview_reopened(s):
    await s.decide("approve", await _reopened(s), revision=2)


@scenario
async def unknown_outcome(s):
    await s.decide("reply", await s.asks(["hang", {}]), answer="It went through")


@scenario
async def late_result(s):
    await s.asks(["dawdle", {}])
    s.world.release.set()


@scenario
async def reset(s):
    await s.decide("approve", await _reset(s), "cy")


@scenario
async def failed(s):
    await s.start("fail")


@scenario
async def revived(s):
    """It fails, is reset, and fails again."""
    await s.start("fail")
    await closed(s.stack, s.name)
    await reset_to(s.stack, s.name, before=EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED)


@scenario
async def moved(s):
    """The execution that the migration begins."""
    await s.stack.stop_worker()
    await s.stack.start_worker(identity="an earlier release")
    request = await s.asks(refund("pair"))
    await s.decide("approve", request, "ben")
    async with s.without_worker():
        await s.stack.ledger.upgrades.set_workflow_format(WORKFLOW_FORMAT - 1)
    await s.decide("approve", request, "cy")


@scenario
async def notice(s):
    before = await _notices(s)
    request = await s.asks(refund("told"))
    await s.stack.event(s.name, "delivery.sent")
    handle = await _notice_of(s, request["id"], before)
    await s.decide("approve", request)
    await s.workflow().result()
    return handle


@scenario
async def without_search_attributes(s):
    connections = [s.stack.runtime.temporal, s.stack.worker_runtime.temporal]
    for connection in connections:
        connection.indexed = False
    await s.decide("approve", await s.asks(refund("plain")))
    await s.workflow().result()
    for connection in connections:
        connection.indexed = True


@scenario
async def continue_as_new(s):
    """The execution that ends by continuing, in the middle of a wait."""
    await _continued(s)
    first, *_ = await executions(s.stack.temporal, s.name)
    return s.stack.temporal.get_workflow_handle(s.name, run_id=first.run_id)


@scenario
async def continued(s):
    """The execution that takes the wait up, and ends the run."""
    request = await _continued(s)
    await s.decide("reject", request, stop_run=True)


@scenario
async def vote_before_decider(s):
    answer = Flag()
    with Loopback(lambda received: answer.block() or Reply(body='{"approved": false}')) as service:
        rules = [{"tool": "refund", "effect": "ask", "decider": "slow"}]
        deciders = {"slow": {"type": "webhook", "url": service.url}}
        async with s.deployed(rules=rules, deciders=deciders):
            request = await s.asks(refund("plain"))
            await eventually(lambda: service.received)
            await s.decide("approve", request)
            answer.set()
            await s.workflow().result()


@scenario
async def repeated_signal(s):
    request = await s.asks(refund("pair"))
    async with s.without_worker():
        for by in ("ben", "ben", "cy", "cy"):
            await s.stack.signal(request, "approve", by=by, decision_id="once")


@scenario
async def stray_signals(s):
    request = await s.asks(refund("plain"))
    async with s.without_worker():
        for n in range(4):
            await s.stack.signal(request, "reject", by="ana", decision_id=f"d{n}")


@scenario
async def ledger_outage(s):
    """The local activity fails, and an ordinary one waits for the ledger."""
    request = await s.asks(refund("plain"))
    await s.waits()
    unreachable = Unavailable("The ledger is unreachable.")
    with patch.object(s.stack.worker_runtime.ledger.steps, "of_call", side_effect=unreachable):
        await s.decide("reject", request)
        await s.has("activity_task_scheduled", 2)


@scenario
async def slow_tool_beside_reminders(s):
    """The first execution, which ends by continuing as new while the tool runs."""
    s.world.sent = Flag()
    await s.start([["transfer", {}], refund("nagging")])
    await s.decide("approve", await s.pending(tool="transfer"))

    async def reminded_often():
        return len(await s.stack.events(s.name, "request.reminded")) >= 5

    await eventually(reminded_often)
    s.world.sent.set()
    await s.decide("reject", await s.pending())
    await s.workflow().result()
    first, *_ = await executions(s.stack.temporal, s.name)
    return s.stack.temporal.get_workflow_handle(s.name, run_id=first.run_id)


@scenario
async def external_approve(s):
    await s.decide("approve", await s.external(tool="refund", arguments=refund("plain")[1]))
    return s.workflow(f"request/{s.name}")


@scenario
async def external_reply(s):
    await s.decide("reply", await s.external(question="Ship it?"), answer="Yes")
    return s.workflow(f"request/{s.name}")


@scenario
async def external_session_grant(s):
    request = await s.external(tool="refund", arguments=refund("plain")[1], session="chat-1")
    await s.decide("approve", request, grant={"scope": "run"})
    return s.workflow(f"request/{s.name}")


@scenario
async def external_withdraw(s):
    await s.external(tool="refund", arguments=refund("plain")[1])
    await s.stack.post(f"/v1/requests/{s.name}/withdraw", "backend")
    return s.workflow(f"request/{s.name}")


@scenario
async def external_expire(s):
    await s.external(tool="refund", arguments=refund("brief")[1])
    return s.workflow(f"request/{s.name}")


@scenario
async def external_for_a_workflow(s):
    return s.workflow(f"request/{await _called(s)}")


@scenario
async def caller(s):
    await _called(s)


@scenario
async def sub_agent(s):
    await s.decide("approve", await s.asks(DELEGATION, **LEAD))


@scenario
async def sub_agent_child(s):
    await s.decide("approve", request := await s.asks(DELEGATION, **LEAD))
    return s.workflow(request["run_id"])


@scenario
async def sub_agent_cancel(s):
    await s.asks(DELEGATION, **LEAD)
    await s.workflow().cancel()


@scenario
async def sub_agent_cancelled_child(s):
    request = await s.asks(DELEGATION, **LEAD)
    await s.workflow().cancel()
    return s.workflow(request["run_id"])


@scenario
async def sub_agent_reset(s):
    request = await s.asks(DELEGATION, **LEAD)
    await s.waits()
    await s.reset()
    await s.waits()
    await s.decide("approve", request)


@scenario
async def sub_agent_continue_as_new(s):
    """The parent's execution that ends by continuing, while its child waits."""
    await _continued_above(s)
    first, *_ = await executions(s.stack.temporal, s.name)
    return s.stack.temporal.get_workflow_handle(s.name, run_id=first.run_id)


@scenario
async def sub_agent_continued(s):
    """The parent's execution that finds its child already there."""
    request = await _continued_above(s)
    await s.has("start_child_workflow_execution_failed")
    await s.decide("reject", request, stop_run=True)


@scenario
async def message(s):
    await s.decide("approve", await _told(s))


@scenario
async def form(s):
    request = await s.asks(FORM, **LEAD)
    await s.stack.signal(request, "reply", by="ana", value={"town": "Nowhere"})
    await s.decide("reply", request, value={"town": "Leeds"})


@scenario
async def several_choices(s):
    await s.decide("reply", await s.asks(SEVERAL), value=["A1", "B2"])


@scenario
async def external_form(s):
    schema = {"properties": {"town": {"type": "string"}}}
    await s.decide("reply", await s.external(question="Where?", form=schema), value={"town": "Ely"})
    return s.workflow(f"request/{s.name}")


@scenario
async def follow_up(s):
    request = await s.asks(refund("plain"), **LEAD)
    await s.stack.post(f"/v1/runs/{s.name}/messages", text="Be quick")
    await s.decide("approve", request)
    await s.stack.ended(s.name)
    return s.workflow(await s.stack.start("Thanks", agent="lead", continues=s.name))


@scenario
async def answered_while_waiting(s):
    await s.decide("approve", await _asked_for_news(s), note="An old customer")


@scenario
async def waiting_answered(s):
    await _asked_for_news(s)


@scenario
async def scheduled(s):
    await _started_directly(s, {"input": json.dumps([[refund("plain")]]), **LEAD})
    await eventually(lambda: s.stack.ledger.runs.get(s.name))
    await s.decide("approve", await s.pending())


@scenario
async def scheduled_wrongly(s):
    await _started_directly(s, "not an object")


@scenario
async def run_ended(s):
    before = await _notices(s)
    async with s.deployed(runs={"notify": ["hook"]}):
        await s.start()
        await s.stack.event(s.name, "delivery.sent")
    return await _notice_of(s, s.name, before)


@scenario
async def waiting_approval(s):
    await s.asks(refund("plain"))


@scenario
async def waiting_question(s):
    await s.asks(QUESTION)


@scenario
async def waiting_quorum(s):
    await s.decide("approve", await s.asks(refund("pair")), "ben")


@scenario
async def waiting_edited(s):
    request = await s.asks(refund("pair"))
    await s.decide("approve", request, "ben", arguments=refund("pair", 120)[1])


@scenario
async def waiting_escalated(s):
    await _escalated(s)


@scenario
async def waiting_reopened(s):
    await _reopened(s)


@scenario
async def waiting_tool_question(s):
    await s.asks(["book", {}])


@scenario
async def waiting_unknown_outcome(s):
    await s.asks(["hang", {}])


@scenario
async def waiting_reset(s):
    await _reset(s)


@scenario
async def waiting_continued(s):
    await _continued(s)


@scenario
async def waiting_external(s):
    await s.external(tool="refund", arguments=refund("plain")[1])
    return s.workflow(f"request/{s.name}")


@scenario
async def waiting_sub_agent(s):
    await s.asks(DELEGATION, **LEAD)


@scenario
async def waiting_child(s):
    return s.workflow((await s.asks(DELEGATION, **LEAD))["run_id"])


@scenario
async def waiting_message(s):
    await _told(s)


@scenario
async def waiting_form(s):
    await s.asks(FORM, **LEAD)


@scenario
async def facts_ask_late(s):
    s.world.owners = ["", "ben"]
    await s.decide("approve", await s.asks(["pay", {}]), "ben")


@scenario
async def facts_reopened(s):
    s.world.owners = ["ben", "cy"]
    await s.decide("approve", await s.asks(["pay", {}]), "ben")
    await s.decide("approve", await s.pending(revision=2), "cy", revision=2)


@scenario
async def over_budget(s):
    await s.decide("approve", await s.asks(refund("petty", 1), refund("petty", 501)))


@scenario
async def external_over_budget(s):
    request = await s.external(tool="refund", arguments={"case": "petty", "amount": 501})
    await s.decide("approve", request)
    return s.workflow(f"request/{request['id']}")


@scenario
async def deputy(s):
    account = Account(ISSUER, "zoe", "zoe@example.com", ("Ops",))
    zoe = (await proof_of_account(s.stack.runtime, account))["name"]
    request, until = await s.asks(refund("handed")), datetime.now(UTC) + timedelta(days=300)
    await s.stack.send("PUT", "/v1/me/away", "ben", json={"to": zoe, "until": until.isoformat()})
    await s.decide("approve", request, zoe)


@scenario
async def reassign(s):
    await s.decide("approve", await _reassigned(s), "dee")


@scenario
async def waiting_reassigned(s):
    await _reassigned(s)


async def _notices(s):
    query = f"WorkflowType = '{NOTICE_WORKFLOW}'"
    return {each.id async for each in s.stack.temporal.list_workflows(query)}


async def _notice_of(s, id, known):
    """Wait for a new notice about this request or run."""

    async def find():
        for handle in map(s.workflow, await _notices(s) - known):
            if id.encode() in (await handle.fetch_history()).events[0].SerializeToString():
                return handle
        return None

    return await eventually(find)


async def _reassigned(s):
    request = await s.asks(refund("handed"))
    await s.stack.signal(request, "reassign", by="cy", to="dee")
    await s.decide("reassign", request, "ben", to="dee", reason="On a course")
    return request


async def _told(s):
    request = await s.asks(refund("plain"), **LEAD)
    await s.workflow().signal("message", "not an object")
    await s.workflow().signal("message", {"text": "Be quick", "by": "ana"})
    await s.stack.event(s.name, "message.sent")
    return request


async def _asked_for_news(s):
    """An end user, who has sent a file, gets an answer while the run's call waits."""
    zoe = Customer(s.stack, "zoe", "backend")
    file = (await zoe.send("POST", "/v1/files", files={"file": ("receipt.pdf", PDF)})).json()
    turns = json.dumps([[refund("plain")]])
    await s.stack.start(turns, "backend", "chat", id=s.name, end_user="zoe", files=[file["id"]])
    request = await s.pending()
    await s.waits()
    await zoe.say(s.name, "Any news?", "chat", id="news")

    async def is_answered():
        return "Hello." in await zoe.words(s.name)

    await eventually(is_answered)
    return request


async def _continued_above(s):
    request = await s.asks(DELEGATION, **LEAD)
    for n in range(20):
        await s.workflow().signal("message", {"text": f"Note {n}", "by": "ana"})
        await s.stack.event(s.name, "message.sent", text=f"Note {n}")
        if len(await executions(s.stack.temporal, s.name)) > 1:
            return request
    raise AssertionError("The run did not continue as new.")


async def _started_directly(s, start):
    """As a Schedule starts a run."""
    queue = s.stack.settings.task_queue
    await s.stack.temporal.start_workflow(RUN_WORKFLOW, start, id=s.name, task_queue=queue)


async def _escalated(s):
    request = await s.asks(refund("slow"))
    await s.stack.event(s.name, "delivery.sent")
    return request


async def _reopened(s):
    request = await s.asks(["close_account", {}])
    s.world.balance += 1
    await s.decide("approve", request)
    return await s.pending(revision=2)


async def _reset(s):
    request = await s.asks(refund("pair"))
    await s.decide("approve", request, "ben")
    await s.waits()
    await s.reset()
    await s.waits()
    return request


async def _continued(s):
    request = await s.asks(refund("crowd"))
    for _ in range(20):
        await s.stack.signal(request, "approve", by="ben")
        await s.waits()
        if len(await executions(s.stack.temporal, s.name)) > 1:
            return request
    raise AssertionError("The run did not continue as new.")


async def _called(s):
    async def opened():
        return (await s.stack.read("/v1/requests", agent="Caller", status="pending"))["items"]

    client, queue = s.stack.temporal, s.stack.settings.task_queue
    async with Worker(client, task_queue="callers", workflows=[Caller]):
        handle = await client.start_workflow(Caller.run, queue, id=s.name, task_queue="callers")
        await s.decide("approve", (await eventually(opened))[0])
        return await handle.result()
