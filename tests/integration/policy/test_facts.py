"""What the user's own systems say about a call, from its proposal until it runs."""

import json
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel
from temporalio.api.enums.v1 import EventType

from sayso.activities import assessment
from sayso.ledger.audit.export import Audit
from tests.support.flag import Flag
from tests.support.histories import reset
from tests.support.payments import OWNER, POLICY, task
from tests.support.shop import told

TRUSTED = {"name": "trusted", "tool": "pay", "when": "facts.trusted", "effect": "allow"}
SIGN_AND_PAY = json.dumps([["sign", {}], *json.loads(task(5))])


class Vendor(BaseModel):
    owner: str
    balance: Decimal
    since: date
    api_key: str


async def test_facts_name_the_owner_are_shown_masked_and_follow_an_edit(sayso, books):
    books.vendors["acme"] = Vendor(
        owner="ben", balance="12.50", since="2020-01-31", api_key="hunter2-9"
    )
    rich = {"tool": "pay", "when": "facts.?balance.orValue(0) > 100", "effect": "deny"}
    stack = await sayso(books.agent, **POLICY | {"rules": [OWNER, rich]})
    run = await stack.start(task(900))
    request = await stack.pending(run)
    facts = {"owner": "ben", "balance": 12.5, "since": "2020-01-31", "api_key": "********"}
    assert (request["facts"], request["rules"][0]["approvers"]) == (facts, ["ben"])
    assert (await stack.approve(request, "dee")).status_code == 403

    edited = (
        await stack.approve(request, "ben", arguments={"vendor": "bolt", "amount": 900})
    ).json()
    assert (edited["status"], edited["rules"][0]["approvers"]) == ("pending", ["cy"])
    assert {"path": ["owner"], "kind": "changed", "before": "ben", "after": "cy"} in edited[
        "revisions"
    ][0]["fact_changes"]
    assert (await stack.approve(request, "ben", revision=2)).status_code == 403
    await stack.approve(request, "cy", revision=2)
    assert told(await stack.ended(run))[0].endswith("Paid 900.")
    (record,) = [each async for each in Audit(stack.ledger.db).records()]
    assert record.facts == {"owner": "cy"}
    history = await stack.temporal.get_workflow_handle(run).fetch_history()
    payloads = b"".join(event.SerializeToString() for event in history.events)
    assert b"hunter2" not in payloads and "hunter2" not in str(await stack.events(run))


async def test_a_lookup_that_raises_hangs_or_returns_the_wrong_shape_asks(
    sayso, books, monkeypatch
):
    monkeypatch.setattr(assessment, "_LOOKUP_SECONDS", 1)
    stuck = Flag()
    failures = {
        "raises": (lambda: 1 / 0, "ZeroDivisionError"),
        "exits": (lambda: exit(3), "SystemExit"),
        "hangs": (stuck.block, "no answer in 1 s"),
        "none": (None, "returned NoneType"),
        "list": ([{"trusted": True}], "returned list"),
        "nan": ({"trusted": True, "n": float("nan")}, "not a finite number"),
        "object": ({"trusted": True, "it": object()}, "object not shown"),
        "huge": ({"trusted": True, "text": "x" * 20_000}, "over the limit of 16 KiB"),
    }
    books.vendors = {name: found for name, (found, _) in failures.items()}
    stack = await sayso(books.agent, **POLICY | {"rules": [TRUSTED]})
    calls = [json.loads(task(5, vendor=name))[0] for name in failures]
    run = await stack.start(json.dumps(calls))
    for name, (_, cause) in failures.items():
        request = await stack.pending(run, arguments={"vendor": name, "amount": 5})
        assert cause in request["facts_error"]
        await stack.event(run, "call.assessed", cause)
        assert (request["facts"], request["rules"][0]["approvers"]) == (None, ["directors"])
    assert books.paid == []
    stuck.set()
    await stack.approve(request, "dee")
    await stack.event(run, "call.succeeded")


@pytest.mark.parametrize(
    ("now", "then"),
    [
        ({"owner": "ben", "seen": 2}, "Paid 900."),
        ({"owner": "ben", "blocked": True}, "Denied by policy"),
        ({"owner": "cy"}, ["cy"]),
        ({"owner": "gone"}, ["directors"]),
    ],
)
async def test_facts_are_looked_up_again_before_an_approved_call_runs(sayso, books, now, then):
    blocked = {"tool": "pay", "when": "has(facts.blocked)", "effect": "deny"}
    stack = await sayso(books.agent, **POLICY | {"rules": [OWNER, blocked]})
    run = await stack.start(task(900))
    request = await stack.pending(run)
    books.vendors["acme"] = now
    await stack.approve(request, "ben")
    if isinstance(then, str):
        assert then in told(await stack.ended(run))[0]
        return
    again = await stack.pending(run, revision=2)
    assert (again["rules"][0]["approvers"], again["facts"], books.paid) == (then, now, [])
    assert again["revisions"][0]["cause"] == "facts"
    await stack.event(run, "request.reopened", "The facts changed")
    await stack.approve(again, "cy" if then == ["cy"] else "dee", revision=2)
    await stack.ended(run)
    assert books.paid == [900]


async def test_an_allowed_call_asks_once_its_facts_change_and_a_reset_does_not_undo_that(
    sayso, books
):
    books.vendors["acme"] = {"trusted": True}
    stack = await sayso(books.agent, **POLICY | {"rules": [TRUSTED]})
    run = await stack.start(SIGN_AND_PAY)
    signing = await stack.pending(run, tool="sign")
    books.vendors["acme"] = {"trusted": False}
    await stack.approve(signing, "dee")
    request = await stack.pending(run, tool="pay")
    assert (request["preview"], request["facts"]) == ("Pays 5.", {"trusted": False})
    await stack.event(run, "call.reassessed", "Its facts have changed")

    books.vendors["acme"] = {"trusted": True}
    await reset(stack, run, before=EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED)
    await stack.reject(request, "dee", reason="No.")
    assert told(await stack.ended(run)) == ["Signed.", "Rejected by dee, and not run: No."]
    assert books.paid == []


async def test_an_owners_grant_covers_only_calls_of_which_they_are_the_owner(sayso, books):
    stack = await sayso(books.agent, **POLICY)
    first = await stack.pending(await stack.start(task(900)))
    grant = {"scope": "agent", "when": "facts.owner != ''"}
    assert (await stack.approve(first, "ben", grant=grant)).status_code == 200
    assert (await stack.read("/v1/grants", "ben"))["items"][0]["status"] == "active"
    await stack.ended(await stack.start(task(800)))
    await stack.pending(await stack.start(task(700, vendor="bolt")))
    assert 800 in books.paid and 700 not in books.paid
