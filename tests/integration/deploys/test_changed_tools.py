"""Calls that wait while a deploy changes their tool."""

import asyncio
import json
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import Field, SecretStr

from sayso import tool
from sayso.agents.scripted import call
from sayso.channels import wording
from sayso.cli.terminal import request_cards
from sayso.cli.terminal.printing import Printer
from sayso.ledger.audit.export import Audit
from sayso.ledger.db import schema
from tests.support.deploys import agent, deploy, obstacle
from tests.support.shop import told
from tests.support.stack import detail, eventually
from tests.support.terminal import publish

REFUND = call("refund", order_id="A1", amount=300)
FINANCE = {"name": "refunds", "tool": "refund", "effect": "ask", "approvers": ["finance"]}
WAITING = 30


async def waiting(stack, order="A1"):
    return (run := await stack.start(order)), await stack.pending(run)


async def test_every_waiting_call_runs_once_while_old_and_new_workers_are_both_up(
    sayso, versions, workers
):
    stack = await sayso(versions.old, rules=[FINANCE], default="deny")
    turns = asyncio.Semaphore(10)

    async def open_one(order):
        async with turns:
            return await waiting(stack, order)

    async def finish(run, request):
        async with turns:
            assert (await stack.approve(request, "ben")).status_code == 200
        await stack.ended(run)

    orders = [f"A{number}" for number in range(WAITING + WAITING // 3)]
    before = await asyncio.gather(*map(open_one, orders[:WAITING]))
    await stack.deploy()  # Or the old worker would get every workflow that it has cached.
    await workers.start(stack, versions.new)
    during = await asyncio.gather(*map(open_one, orders[WAITING:]))
    await asyncio.gather(*(finish(*each) for each in before + during))

    assert sorted(each[0] for each in versions.ran) == sorted(orders)
    by_new = {each[0] for each in versions.ran if each[1:] == (300, True)}
    asked = {r["arguments"]["order_id"] for _, r in during if r["tool"] == "pay_back"}
    assert asked <= by_new


async def test_the_model_and_the_record_are_told_what_ran(sayso, versions):
    stack = await sayso(versions.old, rules=[FINANCE], default="deny")
    run, request = await waiting(stack)
    await deploy(stack, versions.new)
    await stack.approve(request, "ben")

    change = (
        "refund changed while this call waited. It is now named pay_back, and has new parameters, "
        'left at their defaults: {"express": true}'
    )
    assert told(await stack.ended(run)) == [f"{change}.\nPaid back."]
    assert versions.ran == [("A1", 300, True)]
    events = [event["summary"] for event in await stack.events(run, "call.")]
    assert events[1:] == [change, "pay_back started", "pay_back returned: Paid back."]
    approved = await stack.request(request)
    assert (approved["tool"], approved["arguments"]) == ("refund", request["arguments"])
    (record,) = [each async for each in Audit(stack.ledger.db).records()]
    assert (record.tool, record.arguments["express"], record.faults) == ("pay_back", True, ())


@pytest.mark.parametrize("scope", [{"tool": "pay_back"}, {"when": "args.express"}])
async def test_a_deny_rule_on_the_new_name_or_default_binds(sayso, versions, scope):
    stack = await sayso(versions.old)
    run, request = await waiting(stack)
    await deploy(stack, versions.new, rules=[{"effect": "deny", "reason": "Frozen"} | scope])
    await stack.approve(request)
    assert told(await stack.ended(run))[0].endswith("Denied by policy, and not run: Frozen")
    assert versions.ran == []


async def test_a_deny_rule_on_the_new_name_binds_an_old_worker_too(sayso, versions, workers):
    stack = await sayso(versions.old, rules=[{"tool": "pay_back", "effect": "deny"}])
    run, request = await waiting(stack)
    await workers.stop(await workers.start(stack, versions.new))
    await stack.worker_runtime.processes.refresh()
    await stack.approve(request)
    assert told(await stack.ended(run))[0].startswith("Denied by policy")


async def test_a_stricter_rule_shows_its_approvers_the_new_default(sayso, versions):
    stack = await sayso(versions.old)
    run, request = await waiting(stack)
    express = {"when": "args.express", "effect": "ask", "approvers": ["directors"]}
    await deploy(stack, versions.new, rules=[express])
    await stack.approve(request, "ben")
    again = await stack.pending(run, revision=2)
    assert (again["tool"], again["arguments"]["express"]) == ("pay_back", True)
    await stack.event(run, "request.reopened", "The tool changed")
    assert versions.ran == []
    await stack.approve(again, "dee", revision=2)
    assert "edited" not in told(await stack.ended(run))[0]


async def test_an_old_worker_leaves_a_rule_on_a_new_parameter_to_a_new_one(
    sayso, versions, workers
):
    stack = await sayso(versions.old)
    run, request = await waiting(stack)
    rules = [{"tool": "refund", "when": "!args.express", "effect": "deny"}]
    await workers.stop(await workers.start(stack, versions.wider))
    await stack.deploy(rules=rules)
    await stack.approve(request)
    await passed_on(stack, run)
    await workers.start(stack, versions.wider, rules=rules)
    await stack.ended(run)
    assert versions.ran == [("A1", 300, True)]


async def passed_on(stack, run):
    async def has_failed():
        workflow = await stack.temporal.get_workflow_handle(run).describe()
        failures = [each.last_failure for each in workflow.raw_description.pending_activities]
        return any(each.application_failure_info.type == "PassedOn" for each in failures)

    await eventually(has_failed)


async def test_a_new_secret_is_masked_and_a_new_random_default_is_the_one_on_record(
    sayso, versions
):
    @tool
    def refund(
        order_id: str,
        amount: float,
        pin: SecretStr = SecretStr("tangerine-77"),  # noqa: B008
        key: str = Field(default_factory=lambda: uuid.uuid4().hex[:8]),
    ) -> str:
        return f"{pin.get_secret_value()} {key}"

    stack = await sayso(versions.old)
    run, request = await waiting(stack)
    await deploy(stack, agent([refund]))
    await stack.approve(request)
    ended = await stack.ended(run)
    (record,) = [each async for each in Audit(stack.ledger.db).records()]
    request = await stack.request(request)
    assert request["call_result"] == f"******** {record.arguments['key']}"
    shown = [ended, request, await stack.events(run), record.model_dump(mode="json")]
    assert "tangerine" not in json.dumps(shown)


async def test_a_rejection_and_a_grant_outlive_a_rename(sayso, versions):
    turns = (
        REFUND,
        call("refund", order_id="A2", amount=5),
        REFUND,
        call("refund", order_id="A3", amount=7),
    )
    stack = await sayso(agent(versions.old.tools.values(), *turns))
    run, first = await waiting(stack)
    await stack.reject(first, reason="Too much")
    second = await stack.pending(run)
    await deploy(stack, agent(versions.new.tools.values(), *turns))
    await stack.approve(second, grant={"scope": "run"})
    await stack.ended(run)
    assert versions.ran == [("A2", 5, True), ("A3", 7, True)]
    assert "already rejected" in (await stack.events(run, "call.rejected"))[-1]["summary"]


async def test_a_budget_on_the_old_name_still_counts(sayso, versions):
    budget = {
        "name": "petty",
        "tool": "refund",
        "effect": "allow",
        "budget": {"max": 1, "per": "1d"},
    }
    stack = await sayso(versions.new, rules=[budget], default="allow")
    await stack.ended(await stack.start("A1"))
    assert (await waiting(stack, "A2"))[1]["rules"][0]["budget"]


async def test_a_request_that_no_worker_can_run_says_so_and_its_approval_awaits_a_rollback(
    sayso, versions, monkeypatch
):
    monkeypatch.setattr("sayso.ledger.maintenance.processes.RESTART", timedelta(0))
    stack = await sayso(versions.old)
    (run, request), (other_run, other) = await waiting(stack), await waiting(stack, "A2")
    await deploy(stack, versions.without)
    assert await obstacle(stack, request) == "The agent support has no tool refund."
    await obstacle(stack, other)
    edit = await stack.approve(other, arguments={"order_id": "A2", "amount": 1})
    assert "no worker has refund" in detail(edit, 422)
    await stack.approve(request)
    await passed_on(stack, run)

    await deploy(stack, versions.old)
    await stack.ended(run)
    await obstacle(stack, other, present=False)
    assert versions.ran == [("A1", 300)]
    kinds = [event["kind"] for event in await stack.events(other_run, "call.")]
    assert kinds == ["call.assessed", "call.delayed", "call.resumed"]


async def test_the_notice_comes_only_when_the_last_worker_that_can_has_gone(
    sayso, versions, workers, monkeypatch
):
    stack = await sayso(versions.wider)
    run, request = await waiting(stack)
    await workers.start(stack, versions.old)
    await eventually(lambda: misfits(stack))
    assert (await stack.request(request))["cannot_run"] is None
    await stack.stop_worker()
    assert "express: Extra inputs are not permitted" in await obstacle(stack, request)

    # An edit that the old version cannot check waits for the worker that may be restarting.
    monkeypatch.setattr("sayso.services.decisions.CONFIRM_SECONDS", 0.1)
    edit = await stack.approve(request, arguments=request["arguments"] | {"amount": 5})
    assert edit.status_code == 202
    await passed_on(stack, run)
    await stack.start_worker()
    assert told(await stack.ended(run))[0].startswith("A reviewer edited this call")
    assert versions.ran == [("A1", 5, True)]


def misfits(stack):
    with stack.ledger.db.reading() as tx:
        return tx.execute(schema.misfits.select()).all()


async def test_a_call_that_no_worker_can_run_is_skipped_after_its_deadline(
    sayso, versions, monkeypatch
):
    monkeypatch.setattr("sayso.ledger.maintenance.processes.RESTART", timedelta(0))
    stack = await sayso(versions.old)
    run, request = await waiting(stack)
    await deploy(stack, versions.without)

    async def next_month():
        return datetime.now(UTC) + timedelta(days=30)

    monkeypatch.setattr(stack.worker_runtime, "now", next_month)
    await stack.approve(request)
    assert told(await stack.ended(run)) == [
        "Skipped, and not run: no worker could run it. The agent support has no tool refund."
    ]
    assert (await stack.request(request))["cannot_run"] is None


async def test_the_terminal_and_channels_warn_of_a_call_that_cannot_run(
    sayso, versions, cli, tmp_path
):
    stack = await sayso(versions.old)
    _, request = await waiting(stack)
    before = await stack.ledger.requests.get(request["id"])
    await deploy(stack, versions.without)
    cause = await obstacle(stack, request)
    await publish(stack, tmp_path)
    shown = (await cli("show", request["id"], "--as", "ana")).out
    assert "No worker can run this call" in shown and cause in shown
    after = await stack.ledger.requests.get(request["id"])
    assert cause in "".join(request_cards.news(Printer(), before, after))
    assert cause in dict(wording.parts(after))["No worker can run this call"]
    (changed,) = await stack.ledger.cards.changed_by(
        await stack.ledger.events.list(kind="call.delayed")
    )
    assert changed[0].id == request["id"]
    said = (await cli("approve", request["id"], "--as", "ana")).out
    assert "It waits for a worker that can" in said
