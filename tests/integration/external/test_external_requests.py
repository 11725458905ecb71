"""Requests from agents that run elsewhere, over plain HTTP."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from temporalio.client import Client
from temporalio.service import RPCError

from sayso.config import config_from
from sayso.ledger.calls.external import ExternalRequests
from sayso.ledger.db import schema
from sayso.runtime.live.processes import LiveProcesses
from sayso.runtime.temporal.payloads import CONVERTER
from tests.support.histories import executions, until_asleep
from tests.support.servers import PROMPT_TIMERS, TemporalServer
from tests.support.stack import detail, eventually

RULES = [
    {"tool": "look", "effect": "allow"},
    {"tool": "purge", "effect": "deny", "reason": "Never"},
]
PAY = {"agent": "bot", "tool": "pay", "arguments": {"amount": 300, "pin": "hunter2-9"}}
LOOK = {"agent": "bot", "tool": "look", "arguments": {"at": "A1"}}
SERVICES = {"backend": {"agents": ["*"]}, "other": {"agents": ["bot"]}}


def unique(stack, id):
    """Stacks share one Temporal namespace."""
    return f"{id}-{stack.port}"


async def opened(stack, body, expect=201, by="backend", **more):
    response = await stack.post("/v1/requests", by, **{**body, **more})
    assert response.status_code == expect, response.text
    return response.json()


async def act(stack, request, action, by="backend", **body):
    response = await stack.post(f"/v1/requests/{request['id']}/{action}", by, **body)
    return response.status_code, response.json()


async def refused_claim(stack, request, **body):
    status, problem = await act(stack, request, "claim", **body)
    assert status == 409, problem
    return problem["code"]


def call_status(stack, request):
    with stack.ledger.db.reading() as tx:
        row = tx.first(sa.select(schema.calls).where(schema.calls.c.id == request["call_id"]))
        return row.status


def workflow(stack, request):
    return stack.temporal.get_workflow_handle(f"request/{request['id']}")


def move_clock(stack, **delta):
    async def later():
        return datetime.now(UTC) + timedelta(**delta)

    for runtime in (stack.runtime, stack.worker_runtime):
        runtime.ledger.db.test_clock = later


async def test_a_call_is_approved_with_an_edit_claimed_once_and_reported(sayso, database_url):
    stack = await sayso(database_url=database_url, services=SERVICES)
    fits = {"properties": {"amount": {"type": "number"}}}
    request = await opened(stack, PAY, secret=["pin"], parameters=fits, on_behalf_of="ben")
    assert (request["status"], request["started_by"]) == ("pending", "ben")
    assert request["arguments"] == {"amount": 300, "pin": "********"}
    assert await refused_claim(stack, request) == "unapproved"
    assert (await stack.approve(request, arguments={"amount": "lots"})).status_code == 422
    await stack.approve(request, arguments={**request["arguments"], "amount": 120})

    assert (await act(stack, request, "outcome", result="early"))[1]["code"] == "unclaimed"
    assert (await act(stack, request, "claim", by="ana"))[0] == 403
    assert (await act(stack, request, "claim", by="other"))[0] == 404
    claims = await asyncio.gather(*(act(stack, request, "claim", claim_id=c) for c in "abcd"))
    assert sorted(status for status, _ in claims) == [200, 409, 409, 409]
    ((winner, won),) = [(c, r[1]) for c, r in zip("abcd", claims, strict=True) if r[0] == 200]
    assert won["arguments"] == {"amount": 120, "pin": "hunter2-9"}
    assert (won["edited"], won["approved_by"]) == (True, ["ana"])
    assert await act(stack, request, "claim", claim_id=winner) == (200, won)

    for _ in range(2):
        assert (await act(stack, request, "outcome", result="Paid with hunter2-9"))[0] == 200
    assert (await act(stack, request, "outcome", error="No"))[1]["code"] == "reported"
    assert await refused_claim(stack, request, claim_id=winner) == "spent"
    events = (await stack.read(f"/v1/requests/{request['id']}/events"))["items"]
    assert [e["kind"] for e in events][-3:] == [
        "request.approved",
        "call.started",
        "call.succeeded",
    ]
    assert events[-1]["summary"] == "pay returned: Paid with ********"
    await workflow(stack, request).result()
    history = (await workflow(stack, request).fetch_history()).events
    assert not any(b"hunter2" in event.SerializeToString() for event in history)


async def test_with_no_schema_an_edit_keeps_each_values_type(sayso):
    stack = await sayso()
    request = await opened(stack, PAY)
    refused = await stack.approve(request, arguments={**PAY["arguments"], "amount": "oops"})
    assert "amount: it must stay a number, and the edit makes it text" in detail(refused, 422)
    await stack.approve(request, arguments={**PAY["arguments"], "amount": 99.5})
    assert (await act(stack, request, "claim"))[1]["arguments"]["amount"] == 99.5


async def test_plain_calls_are_recorded_without_a_workflow(sayso, database_url):
    stack = await sayso(rules=RULES, database_url=database_url)
    allowed = await opened(stack, LOOK, join=True, claim=True, claim_id="mine")
    assert (allowed["status"], allowed["claimed"]) == ("approved", True)
    assert await opened(stack, LOOK, 200, join=True, claim=True, claim_id="mine") == allowed
    assert (await opened(stack, LOOK, join=True, claim=True))["id"] != allowed["id"]
    assert await refused_claim(stack, allowed) == "spent"
    await act(stack, allowed, "outcome", error="It broke")
    assert call_status(stack, allowed) == "failed"

    assert (await opened(stack, LOOK, id="a", claim=True))["claimed"]
    assert not (await opened(stack, LOOK, 200, id="a", claim=True))["claimed"]

    denied = await opened(stack, LOOK, tool="purge", claim=True)
    assert (denied["status"], denied["claimed"]) == ("rejected", False)
    assert "Never" in denied["reason"]
    assert call_status(stack, denied) == "denied"
    for request in (allowed, denied):
        with pytest.raises(RPCError, match="not found"):
            await workflow(stack, request).describe()


async def test_a_worker_with_another_policy_is_asked_and_the_stricter_wins(sayso):
    stack = await sayso(rules=RULES)
    await stack.stop_worker()
    stack.config["rules"] = [*RULES, {"tool": "look", "when": "args.at == 'B'", "effect": "deny"}]
    await stack.start_worker()
    await stack.runtime.processes.refresh()
    allowed = await opened(stack, LOOK, claim=True)
    denied = await opened(stack, LOOK, arguments={"at": "B"}, claim=True)
    assert (allowed["claimed"], denied["claimed"], denied["status"]) == (True, False, "rejected")
    assert (await workflow(stack, allowed).result())["status"] == "approved"
    assert (await workflow(stack, denied).result())["status"] == "denied"
    assert call_status(stack, denied) == "denied"


async def test_an_id_stands_for_one_body_and_one_opener(sayso):
    stack = await sayso(rules=RULES, services=SERVICES)
    question = {"agent": "bot", "question": "Which?", "choices": ["a", "b"]}
    changes = [
        (PAY, {"arguments": {**PAY["arguments"], "amount": 301}}),
        (LOOK, {"server": "git"}),
        (question, {"choices": ["a"]}),
    ]
    for number, (body, change) in enumerate(changes):
        body = {**body, "id": unique(stack, number)}
        first = await opened(stack, body)
        assert await opened(stack, body, 200) == first
        await opened(stack, body, 409, **change)
        await opened(stack, body, 409, by="other")
        await opened(stack, body, 409, on_behalf_of="ben")
    await stack.reject({"id": unique(stack, 0)})
    await opened(stack, LOOK, 409, id=unique(stack, 0))


async def test_a_bad_body_is_refused_with_its_cause(sayso):
    stack = await sayso(services=SERVICES)
    ask = {"agent": "bot", "question": "Why?"}
    for body, cause in [
        ({"agent": "bot"}, "either `tool`"),
        ({**PAY, **ask}, "either `tool`"),
        ({**PAY, "choices": ["a"]}, "`choices` goes with"),
        ({**ask, "claim": True}, "`claim` goes with"),
        ({**ask, "question": " "}, "empty"),
        ({**PAY, "id": "req_" + "a" * 20}, "Sayso's own ids"),
        ({**PAY, "id": "a", "join": True}, "not both"),
        ({**PAY, "timeout": "400d"}, "365 days"),
        ({**PAY, "arguments": [1]}, "arguments"),
        ({**PAY, "read_only": "yes"}, "read_only"),
        ({**PAY, "on_behalf_of": "bem"}, "Did you mean 'ben'"),
    ]:
        assert cause in (await opened(stack, body, 422))["detail"]
    await opened(stack, PAY, 403, by="other", agent="boss")
    assert (await stack.read("/v1/requests"))["items"] == []


async def test_every_ending_closes_the_call(sayso):
    stack = await sayso()
    ask = {"agent": "bot", "question": "Which?", "choices": ["Red", "Blue"]}
    requests = {
        "answered": await opened(stack, ask),
        "rejected": await opened(stack, PAY),
        "cancelled": await opened(stack, PAY),
        "expired": await opened(stack, PAY, timeout=0.1),
    }
    assert (await stack.reply(requests["answered"], "blue")).json()["answer"] == "Blue"
    await stack.reject(requests["rejected"])
    await workflow(stack, requests["cancelled"]).cancel()
    for status, request in requests.items():
        await workflow(stack, request).result()
        assert (await stack.request(request))["status"] == call_status(stack, request) == status
        assert await refused_claim(stack, request) == "unapproved"


async def test_calls_that_their_callers_left_are_closed(sayso, database_url):
    stack = await sayso(rules=RULES, database_url=database_url)
    unclaimed, silent = await opened(stack, LOOK), await opened(stack, LOOK, claim=True)
    store, now = ExternalRequests(stack.ledger.db), datetime.now(UTC)
    await store.close_abandoned(now + timedelta(minutes=59))
    assert [call_status(stack, r) for r in (unclaimed, silent)] == ["open", "open"]
    await store.close_abandoned(now + timedelta(minutes=61))
    assert [call_status(stack, r) for r in (unclaimed, silent)] == ["skipped", "unknown"]
    assert await refused_claim(stack, unclaimed) == "lapsed"
    await act(stack, silent, "outcome", result=None)
    assert call_status(stack, silent) == "succeeded"


async def test_a_worker_closes_abandoned_calls_by_itself(sayso, monkeypatch):
    monkeypatch.setattr("sayso.runtime.jobs.reconciler._CLOSE_SECONDS", 0.05)
    stack = await sayso(rules=RULES)
    request = await opened(stack, LOOK)
    move_clock(stack, minutes=61)
    await eventually(lambda: call_status(stack, request) == "skipped", 10)


async def test_a_claim_checks_the_policy_and_the_time_again(sayso):
    stack = await sayso(rules=RULES)
    denied, late = await opened(stack, PAY), await opened(stack, PAY, tool="send")
    allowed = await opened(stack, LOOK)
    await stack.approve(denied)
    await stack.approve(late)
    stricter = config_from({"rules": [{"tool": "pay", "effect": "deny", "reason": "Frozen"}]})
    async with LiveProcesses(stack.ledger, stricter.policy).joined("worker"):
        _, problem = await act(stack, denied, "claim")
        assert (problem["code"], "Frozen" in problem["detail"]) == ("denied", True)
        assert await refused_claim(stack, allowed) == "lapsed"
    assert await refused_claim(stack, denied) == "denied"
    move_clock(stack, minutes=61)
    assert await refused_claim(stack, late) == "lapsed"


async def test_an_approval_lasts_as_long_as_the_shortest_claim_within(sayso, database_url):
    rules = [
        {"tool": ["pay", "both"], "effect": "ask", "claim_within": "3d", "timeout": "1m"},
        {"tool": ["send", "both"], "effect": "ask", "claim_within": "5m"},
    ]
    stack = await sayso(rules=rules, database_url=database_url)
    claimed, joined, shortened, left, both, short = requests = [
        await opened(stack, PAY, tool=tool, server=unique(stack, n))
        for n, tool in enumerate([*["pay"] * 4, "both", "send"])
    ]
    assert claimed["rules"][0]["claim_within"] == 3 * 86400
    for request in requests:
        await stack.approve(request)
    move_clock(stack, minutes=6)
    assert "not claimed within 5m" in (await act(stack, both, "claim"))[1]["detail"]

    store, now = ExternalRequests(stack.ledger.db), datetime.now(UTC)
    await store.close_abandoned(now + timedelta(minutes=6))
    assert call_status(stack, short) == "skipped"
    await store.close_abandoned(now + timedelta(days=2))
    move_clock(stack, days=2)
    assert (await act(stack, claimed, "claim"))[0] == 200
    assert (await opened(stack, PAY, 200, server=joined["server"], join=True))["id"] == joined["id"]
    stricter = config_from({"rules": [rules[0] | {"claim_within": "1d"}]})
    async with LiveProcesses(stack.ledger, stricter.policy).joined("worker"):
        assert await refused_claim(stack, shortened) == "lapsed"
    assert call_status(stack, left) == "open"
    await store.close_abandoned(now + timedelta(days=4))
    assert call_status(stack, left) == "skipped"


async def test_identical_calls_join_until_the_approval_is_spent(sayso, database_url):
    stack = await sayso(database_url=database_url, services=SERVICES)
    body = {**PAY, "server": unique(stack, "bank"), "join": True, "claim": True}
    racing = await asyncio.gather(*(stack.post("/v1/requests", "backend", **body) for _ in "abcd"))
    assert sorted(response.status_code for response in racing) == [200, 200, 200, 201]
    (id,) = {response.json()["id"] for response in racing}
    for change in ({"by": "other"}, {"on_behalf_of": "ben"}, {"arguments": {"amount": 1}}):
        assert (await opened(stack, body, **change))["id"] != id

    await stack.approve({"id": id}, arguments={"amount": 5})
    joined = await opened(stack, body, 200)
    assert (joined["id"], joined["status"], joined["claimed"]) == (id, "approved", False)
    await act(stack, joined, "claim")

    second = await opened(stack, body)
    await stack.reject(second, reason="Enough")
    assert (await opened(stack, body, 200))["reason"] == "Enough"
    move_clock(stack, minutes=6)
    third = await opened(stack, body)
    await stack.approve(third)
    move_clock(stack, minutes=6 + 61)
    assert (await opened(stack, body))["status"] == "pending"


async def test_with_no_worker_nothing_is_said_to_be_open(sayso, monkeypatch):
    stack = await sayso()
    await stack.stop_worker()
    await stack.runtime.processes.refresh()
    assert "No worker is running" in (await opened(stack, PAY, 503))["detail"]

    joining = {**PAY, "tool": unique(stack, "pay"), "join": True}
    # A worker that has died counts as live until its silence is noticed.
    async with LiveProcesses(stack.ledger, stack.runtime.config.policy).joined("worker"):
        with monkeypatch.context() as patch:
            patch.setattr("sayso.services.external.OPEN_SECONDS", 0.05)
            id = (await opened(stack, PAY, 503))["request_id"]
            await opened(stack, PAY, 409, id=id, tool="other")
            lost = (await opened(stack, joining, 503))["request_id"]
        await workflow(stack, {"id": lost}).terminate()
        await stack.start_worker()
    assert (await opened(stack, PAY, 200, id=id))["status"] == "pending"
    assert (await opened(stack, joining))["id"] != lost


async def test_a_grant_for_the_agent_meets_its_next_call(sayso):
    stack = await sayso()
    await stack.approve(await opened(stack, PAY), grant={"scope": "agent"})
    request = await stack.request(await opened(stack, PAY), wait=10)
    assert [decision["role"] for decision in request["decisions"]] == ["grant"]
    assert (await act(stack, request, "claim"))[1]["approved_by"] == ["ana"]


async def test_the_claim_window_opens_with_an_approval_on_day_three(sayso, time_skipping):
    stack = await sayso(on=time_skipping, timeout="7d")
    request = await opened(stack, PAY)
    await time_skipping.sleep(timedelta(days=3))
    await stack.approve(request)
    assert (await stack.request(request, wait=30))["status"] == "approved"
    assert (await act(stack, request, "claim"))[1]["arguments"] == PAY["arguments"]


async def test_votes_and_an_edit_outlast_continue_as_new(sayso, tmp_path):
    config = PROMPT_TIMERS | {"limit.historyCount.suggestContinueAsNew": 12}
    with TemporalServer(tmp_path, dynamic_config=config) as server:
        client = await Client.connect(server.address, data_converter=CONVERTER)
        stack = await sayso(on=client, rules=[{"tool": "pay", "effect": "ask", "quorum": 4}])
        request = await opened(stack, PAY)
        await stack.approve(request, arguments={"amount": 5})
        for name in ("ben", "cy", "dee"):
            await until_asleep(workflow(stack, request))
            await stack.approve(request, name, revision=2)
        await workflow(stack, request).result()
        _, approved = await act(stack, request, "claim")
        assert (approved["arguments"], len(approved["approved_by"])) == ({"amount": 5}, 4)
        assert len(await executions(client, f"request/{request['id']}")) > 1
        await stack.close()
