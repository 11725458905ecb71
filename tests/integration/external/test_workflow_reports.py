"""What becomes of a call that was handed to a user's workflow: `sayso.temporal.report`."""

import json
import uuid

import pytest
from temporalio.api.enums.v1 import EventType
from temporalio.client import Client, WorkflowFailureError
from temporalio.worker import Replayer, Worker

from sayso.core.wire.names import REPORT_WORKFLOW
from sayso.ledger.db.crypto_keys import new_key
from sayso.replay import replayed
from tests.support.histories import reset
from tests.support.markers import settings_of
from tests.support.own_workflows import Reporter
from tests.support.stack import eventually

RULES = [{"tool": "pay", "effect": "allow"}]
PAID = {"result": {"paid": "with hunter2-9"}}


@pytest.fixture(scope="module")
async def client(temporal_server):
    """A user's client, with neither Sayso's converter nor its codec."""
    client = await Client.connect(temporal_server.address)
    async with Worker(client, task_queue="reporters", workflows=[Reporter]):
        yield client


async def start(client, stack, *reports, about="", anew=False, id=None):
    args = [stack.settings.task_queue, about, list(reports), anew]
    id = id or uuid.uuid4().hex
    return await client.start_workflow(Reporter.run, args=args, id=id, task_queue="reporters")


async def handed_over(stack):
    async def find():
        found = (await stack.read("/v1/requests", wait=5))["items"]
        return next((each for each in found if each["call_status"] == "handed_over"), None)

    return await eventually(find)


async def refusal(stack, handle, request):
    """Let a workflow report, and return why Sayso refused its last report, if it did."""
    await handle.signal(Reporter.go_on)
    await handle.result()
    try:
        await stack.temporal.get_workflow_handle(f"report/{request['id']}").result()
    except WorkflowFailureError as failure:
        return failure.cause.message
    return None


async def ended_calls(stack):
    return (await stack.ledger.metrics.counts()).calls


async def test_a_call_is_handed_over_until_its_outcome_is_reported(
    sayso, client, cli, monkeypatch, database_url
):
    stack = await sayso(rules=RULES, database_url=database_url)
    settings_of(stack, monkeypatch)

    async def exported():
        lines = map(json.loads, (await cli("audit", "export")).out.splitlines())
        return [line["outcome"] for line in lines if "call_id" in line]

    handle = await start(client, stack, PAID)
    request = await handed_over(stack)
    assert (await ended_calls(stack), await exported()) == ({"handed_over": 1}, ["handed_over"])

    assert await refusal(stack, handle, request) is None
    request = await stack.request(request)
    assert (request["call_status"], await exported()) == ("succeeded", ["succeeded"])
    assert request["call_result"] == '{"paid": "with ********"}'
    await Replayer(workflows=[Reporter]).replay_workflow(await handle.fetch_history())

    async def histories():
        report = stack.temporal.get_workflow_handle(f"report/{request['id']}")
        yield "report", await report.fetch_history()

    assert [each async for each in replayed(histories())] == [("report", None)]


async def test_the_first_report_stands_and_counts_once(sayso, client):
    stack = await sayso(rules=RULES)
    handle = await start(client, stack, {"error": "No funds"}, {"error": "No funds"}, PAID)
    request = await handed_over(stack)
    assert "has another outcome already" in await refusal(stack, handle, request)
    assert await ended_calls(stack) == {"handed_over": 1, "failed": 1}


async def test_only_the_workflow_that_got_the_call_is_believed(sayso, client):
    stack = await sayso(rules=RULES)
    owner = await start(client, stack)
    request = await handed_over(stack)
    await owner.signal(Reporter.go_on)
    await owner.result()
    body = {"agent": "bot", "tool": "pay", "claim": True}
    over_http = (await stack.post("/v1/requests", "backend", **body)).json()

    for about, id in ((request, None), (request, owner.id), (over_http, None), ({"id": "x"}, None)):
        stranger = await start(client, stack, PAID, about=about["id"], id=id)
        assert "did not get the call" in await refusal(stack, stranger, about)
    with pytest.raises(WorkflowFailureError) as failure:
        sent, queue = {"request_id": request["id"], "report": PAID}, stack.settings.task_queue
        await client.execute_workflow(REPORT_WORKFLOW, sent, id=queue, task_queue=queue)
    assert "Only the workflow that got a call" in failure.value.cause.message
    assert (await stack.post(f"/v1/requests/{request['id']}/outcome", **PAID)).status_code == 403
    assert await ended_calls(stack) == {"handed_over": 1}


async def test_a_workflow_can_report_after_continuing_as_new_and_while_sayso_is_down(sayso, client):
    stack = await sayso(rules=RULES)
    handle = await start(client, stack, PAID, anew=True)
    request = await handed_over(stack)

    async def has_continued():
        return (await handle.describe()).run_id != handle.first_execution_run_id

    await eventually(has_continued)
    await stack.stop_worker()
    await handle.signal(Reporter.go_on)
    await handle.result()
    await stack.start_worker()
    await stack.temporal.get_workflow_handle(f"report/{request['id']}").result()
    assert (await stack.request(request))["call_status"] == "succeeded"


async def test_a_reset_workflow_gets_its_result_and_erasure_takes_the_report(
    sayso, client, monkeypatch
):
    stack = await sayso(rules=RULES, settings={"encryption_keys": new_key()})
    handle = await start(client, stack, PAID)
    request = await handed_over(stack)
    await handle.signal(Reporter.go_on)
    await handle.result()

    async def has_succeeded():
        return (await stack.request(request))["call_status"] == "succeeded"

    await eventually(has_succeeded)
    await reset(stack, handle.id, before=EventType.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_STARTED)
    again = await client.get_workflow_handle(handle.id).result()
    assert (again["status"], again["has_result"], again["result"]) == (
        "spent",
        True,
        PAID["result"],
    )

    sent = []  # Temporal takes up to a minute to carry out a deletion, so look at what it is sent.
    monkeypatch.setattr(stack.ledger.db, "on_outgoing", sent.extend)
    await stack.ledger.erasure.erase(f"request/{request['id']}", "ana")
    assert ("delete", f"report/{request['id']}") in [(each.kind, each.workflow_id) for each in sent]


async def test_a_bad_report_fails_the_workflow_with_its_cause(sayso, client):
    handle = await start(client, await sayso(), {"unknown": True}, about="x")
    await handle.signal(Reporter.go_on)
    with pytest.raises(WorkflowFailureError) as failure:
        await handle.result()
    assert failure.value.cause.type == "SaysoInvalid"
    assert "`unknown` goes with an `error`" in failure.value.cause.message
