"""Webhooks, their callbacks, and the retries that every channel shares."""

import asyncio
import json
import threading

import pytest

from sayso.agents.scripted import call
from sayso.core.errors import Unavailable
from sayso.core.requests.notices import due
from sayso.core.wire.names import NOTICE_WORKFLOW
from sayso.ledger.access.tokens import Links
from sayso.ledger.events.deliveries import Deliveries
from tests.support.channels import SECRET, TWO_OF_FINANCE, URL_KEY, restart_api
from tests.support.model_servers import Reply
from tests.support.servers import free_port
from tests.support.shop import REFUND, told
from tests.support.stack import eventually, refuse_decisions

REQUESTED = "hitl.approval.requested"


@pytest.fixture
def asking(sayso, shop, hook):
    async def start(*turns, options=None, **config):
        channels = {"desk": hook.config(**{"can_decide": True, **(options or {})})}
        agent = shop.agent(*turns or [REFUND])
        stack = await sayso(agent, channels=channels, notify=["desk"], **config)
        return stack, await stack.start()

    return start


async def delivery_ended(stack, request_id):
    """The request's one present notice, and the result of its workflow."""
    (notice,) = due(await stack.ledger.requests.state(request_id))
    return notice, await stack.temporal.get_workflow_handle(notice.workflow_id).result()


async def test_a_callback_approves_once(asking, hook, shop, database_url, logged):
    stack, run = await asking(timeout=300, database_url=database_url)
    payload, request = await hook.payload(REQUESTED), await stack.pending(run)
    url = payload["callback_url"]
    assert "webhook-signature" in hook.received[0].headers
    assert (payload["request_id"], payload["agent_id"]) == (request["id"], "support")
    assert (payload["tool_name"], payload["timeout_seconds"]) == ("refund", 300)
    assert payload["arguments"] == {"order_id": "A1", "amount": 300}

    for method in ("GET", "HEAD"):
        assert (await stack.http.request(method, url)).status_code == 405
    for forged in (url[:-4] + "AAAA", f"/callbacks/{request['id']}", "/callbacks/%00"):
        assert (await stack.http.post(forged, json={"approved": True})).status_code == 404
    as_a_person = url.replace("/callbacks/", "/decide/")
    assert (await stack.http.post(as_a_person, data={"action": "approve"})).status_code == 404
    bodies = ['{"approved": 1}', '{"approved": "false"}', "{}", "<html>", '{"answer": "yes"}']
    bodies += ['{"approved": true, "by": "ana"}', '{"approved": true, "answer": "yes"}']
    for body in [*bodies, '{"approved": false, "approved": true}']:
        assert (await stack.http.post(url, content=body)).status_code == 422, body
    assert await stack.request(request) == request

    approved = (await stack.http.post(url, json={"approved": True})).json()
    assert (approved["status"], approved["settled_by"]) == ("approved", "desk")
    assert [(d["role"], d["via"]) for d in approved["decisions"]] == [("channel", "webhook")]
    for again in (True, False):
        reused = await stack.http.post(url, json={"approved": again})
        assert (reused.status_code, reused.json()["code"]) == (409, "used")
    await stack.ended(run)
    assert shop.refunds == [300]
    settled = await hook.payload("hitl.approval.settled", status="approved", settled_by="desk")
    assert "callback_url" not in settled
    await stack.event(run, "delivery.sent", "Told desk of the outcome")
    seen = logged() + json.dumps(await stack.events(run))
    assert "Request opened" in seen
    assert not [secret for secret in (url.rpartition("/")[2], URL_KEY, SECRET) if secret in seen]


async def test_a_callback_answers_a_question_and_rejects_with_a_reason(asking, hook):
    question = call("ask_human", question="Which?", choices=["Red", "Blue"])
    stack, run = await asking([question, REFUND])
    url = (await hook.payload("hitl.question.requested", question="Which?"))["callback_url"]
    for body in ({"approved": True}, {"answer": "Green"}):
        assert (await stack.http.post(url, json=body)).status_code == 422
    assert (await stack.http.post(url, json={"answer": "Blue"})).status_code == 200
    url = (await hook.payload(REQUESTED))["callback_url"]
    await stack.http.post(url, json={"approved": False, "reason": "Too much"})
    assert told(await stack.ended(run)) == ["Blue", "Rejected by desk, and not run: Too much"]


async def test_a_channel_that_cannot_decide_gets_no_callback_and_consents_to_nothing(asking, hook):
    hook.replies = [Reply(200, '{"approved": true}')]
    stack, run = await asking(options={"can_decide": False})
    assert "callback_url" not in await hook.payload(REQUESTED)
    await stack.event(run, "delivery.sent")
    assert (await stack.pending(run))["decisions"] == []


async def test_the_short_form_sends_unsigned(sayso, shop, hook):
    hitl = {"destructive_tools": ["x"], "approval_mode": "webhook", "webhook_url": hook.url}
    stack = await sayso(shop.agent(REFUND), filters={"hitl": hitl}, notify=["hitl"])
    await stack.start()
    assert "callback_url" in await hook.payload(REQUESTED)
    assert "webhook-signature" not in hook.received[0].headers


@pytest.mark.parametrize("terms", [{"approvers": ["finance"]}, {"quorum": 2}])
async def test_a_channel_cannot_vote_where_people_are_asked_for(asking, hook, terms):
    stack, run = await asking(rules=[{"tool": "refund", "effect": "ask", **terms}])
    url = (await hook.payload(REQUESTED))["callback_url"]
    assert (await stack.http.post(url, json={"approved": True})).status_code == 403
    assert (await stack.pending(run))["decisions"] == []


async def test_a_callback_is_good_for_one_revision(asking, hook, shop):
    stack, run = await asking(rules=[{**TWO_OF_FINANCE, "approvers": ["finance", "desk"]}])
    old = (await hook.payload(REQUESTED))["callback_url"]
    edit = {"order_id": "A1", "amount": 120}
    await stack.approve(await stack.pending(run), by="ben", arguments=edit)
    stale = await stack.http.post(old, json={"approved": False})
    assert (stale.status_code, stale.json()["code"]) == (409, "stale")
    new = (await hook.payload(REQUESTED, revision=2, arguments=edit))["callback_url"]
    assert (await stack.http.post(new, json={"approved": True})).json()["status"] == "approved"
    await stack.ended(run)
    assert shop.refunds == [120]


async def test_of_two_racing_uses_of_a_callback_one_counts_and_is_told_so(asking, hook):
    stack, _ = await asking(rules=[{**TWO_OF_FINANCE, "approvers": ["finance", "desk"]}])
    payload = await hook.payload(REQUESTED)
    posts = [stack.http.post(payload["callback_url"], json={"approved": a}) for a in (True, False)]
    yes, no = await asyncio.gather(*posts)
    (decision,) = (await stack.request({"id": payload["request_id"]}))["decisions"]
    expected = (200, 409) if decision["action"] == "approve" else (409, 200)
    assert (yes.status_code, no.status_code) == expected


async def test_a_callback_outlives_an_outage_but_not_its_channel(asking, hook, monkeypatch):
    stack, _ = await asking([REFUND, call("refund", order_id="B2", amount=5)])
    await eventually(lambda: len(hook.payloads) == 2)
    first, second = (payload["callback_url"] for payload in hook.payloads)
    with monkeypatch.context() as patch:
        refuse_decisions(stack, patch)
        assert (await stack.http.post(first, json={"approved": True})).status_code == 503
    assert (await stack.http.post(first, json={"approved": True})).status_code == 200
    await restart_api(stack, channels={"desk": hook.config()})
    assert (await stack.http.post(second, json={"approved": True})).status_code == 403


async def test_a_failed_delivery_is_retried_under_one_id_after_the_wait_asked_for(
    asking, hook, quick_retries
):
    moved = Reply(307, headers={"location": f"{hook.url}/elsewhere"})
    hook.replies = [moved, Reply(429, headers={"retry-after": "1"})]
    stack, run = await asking()
    await stack.event(run, "delivery.sent")
    events = await stack.events(run, "delivery.")
    assert [e["kind"] for e in events] == ["delivery.failed", "delivery.failed", "delivery.sent"]
    assert "HTTP 307. Redirects are not followed. Trying again" in events[0]["summary"]
    assert {received.path for received in hook.received} == {f"/{URL_KEY}"}
    assert len({received.headers["webhook-id"] for received in hook.received}) == 1
    assert hook.received[2].at - hook.received[1].at >= 1

    notice, _ = await delivery_ended(stack, events[0]["request_id"])
    queue = stack.settings.task_queue
    await stack.temporal.execute_workflow(NOTICE_WORKFLOW, notice, id=queue, task_queue=queue)
    assert len(hook.received) == 3
    assert await stack.events(run, "delivery.") == events


@pytest.mark.parametrize(("status", "tries"), [(500, 3), (410, 1)])
async def test_delivery_gives_up_and_the_request_stays(asking, hook, quick_retries, status, tries):
    hook.replies = [Reply(status)] * 9
    stack, run = await asking()
    last = await stack.event(run, "delivery.failed", f"HTTP {status}. Giving up.")
    assert (await delivery_ended(stack, last["request_id"]))[1] == "failed"
    assert (last["data"]["attempt"], len(hook.received)) == (tries, tries)
    assert (await stack.approve(await stack.pending(run))).json()["status"] == "approved"


async def test_an_unreachable_webhook_is_named_without_its_url(asking, logged):
    stack, run = await asking(options={"url": f"http://127.0.0.1:{free_port()}/{URL_KEY}"})
    failure = await stack.event(run, "delivery.failed", "not reached: connection refused")
    assert "connection refused" in logged()
    assert URL_KEY not in logged() + json.dumps(failure)


async def test_a_webhook_that_hangs_delays_nothing(asking, hook, shop):
    hook.replies = [None]
    stack, run = await asking()
    await eventually(lambda: hook.received)
    assert (await stack.approve(await stack.pending(run))).status_code == 200
    await stack.ended(run)
    assert (shop.refunds, hook.received[0].status) == ([300], None)


async def test_a_request_that_settles_between_tries_is_not_announced(asking, hook, quick_retries):
    hook.replies, hook.open = [Reply(503)], threading.Event()
    stack, run = await asking()
    await eventually(lambda: hook.received)
    request = await stack.pending(run)
    (opened,) = due(await stack.ledger.requests.state(request["id"]))
    await stack.reject(request)
    hook.open.set()
    await stack.temporal.get_workflow_handle(opened.workflow_id).result()
    await hook.payload("hitl.approval.settled")
    assert [payload["event"] for payload in hook.payloads] == ["hitl.approval.settled"]
    assert (await Deliveries(stack.ledger.db).for_channel(opened))[opened.id].status == "skipped"


async def test_an_outage_of_the_ledger_is_no_failed_attempt(asking, hook, monkeypatch):
    def failing_once(method):
        faults = [Unavailable("The ledger is unreachable.")]

        async def call(*args, **kwargs):
            if faults:
                raise faults.pop()
            return await method(*args, **kwargs)

        return call

    monkeypatch.setattr(Links, "create", failing_once(Links.create))
    monkeypatch.setattr(Deliveries, "record", failing_once(Deliveries.record))
    stack, run = await asking()
    assert (await stack.event(run, "delivery."))["data"]["attempt"] == 1
    assert [event["kind"] for event in await stack.events(run, "delivery.")] == ["delivery.sent"]
    assert len(hook.received) == 1


async def test_a_channel_that_crashes_or_stalls_fails_its_attempt(
    asking, monkeypatch, quick_retries, logged
):
    tries = []

    async def send(channel, message):
        tries.append(message.id)
        if len(tries) == 1:
            monkeypatch.setattr("sayso.activities.notify._SILENCE_SECONDS", 0.1)
            raise KeyError(channel.url.get_secret_value())
        await asyncio.Event().wait()

    monkeypatch.setattr("sayso.channels.webhook.Webhook.send", send)
    stack, run = await asking()
    await stack.event(run, "delivery.failed", "no progress")
    crash = await stack.event(run, "delivery.failed", "failed with KeyError")
    assert URL_KEY not in logged() + crash["summary"]
