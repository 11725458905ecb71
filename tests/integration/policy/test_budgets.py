"""Budgets: reserved once, given back only if a call never starts, and never refilled."""

import asyncio
import json

from sayso.ledger.audit.export import Audit
from tests.support.payments import PETTY, POLICY, task
from tests.support.shop import told

BUDGET = PETTY["budget"]
SIGN = ["sign", {}]


def with_budget(**changes):
    return POLICY | {"rules": [PETTY | {"budget": BUDGET | changes}]}


async def used(stack, by="ana"):
    return [(b["by"], b["used"]) for b in (await stack.read("/v1/budgets", by))["items"]]


async def outside(stack, amount, **more):
    body = {"agent": "elsewhere", "tool": "pay", "arguments": {"amount": amount}, **more}
    response = await stack.post("/v1/requests", "backend", **body)
    assert response.is_success, response.text
    return response.json()


async def test_a_call_that_does_not_fit_asks_says_why_and_takes_nothing(sayso, books, database_url):
    stack = await sayso(books.agent, database_url=database_url, **with_budget(by="context.tenant"))
    run = await stack.start(task(60, 39.9, 0.2, 0.1), context={"tenant": "acme"})
    request = await stack.pending(run)
    (rule,) = request["rules"]
    assert (request["preview"], rule["name"], rule["approvers"]) == (
        "Pays 0.2.",
        "petty",
        ["directors"],
    )
    assert rule["budget"] == (
        "The call does not fit the budget of rule 'petty' for acme, "
        "which had 0.1 left of 100 in any 1d."
    )
    await stack.ended(await stack.start(task(7), context={"tenant": "zeta"}))
    await stack.approve(request, "dee", grant={"scope": "agent"})
    await stack.ended(run)
    assert sorted(books.paid) == [0.1, 0.2, 7, 39.9, 60]
    assert await used(stack) == await used(stack, "dee") == [("acme", 100), ("zeta", 7)]
    assert await used(stack, "ben") == await used(stack, "backend") == []
    # No grant comes of it, or the budget would be gone for good.
    await stack.pending(await stack.start(task(1), context={"tenant": "acme"}))
    records = [each async for each in Audit(stack.ledger.db).records()]
    assert sorted(r.budgets for r in records if r.run_id == run) == [(), *[("petty",)] * 3]


async def test_a_reservation_is_given_back_only_if_its_call_never_starts(sayso, books):
    stack = await sayso(books.agent, **POLICY)
    behind = json.dumps([SIGN, *json.loads(task(30))])
    runs = [await stack.start(behind) for _ in range(3)]
    rejected, _, approved = [await stack.pending(run) for run in runs]
    assert await used(stack) == [(None, 90)]
    await stack.reject(rejected, "dee")
    await stack.post(f"/v1/runs/{runs[1]}/cancel")
    books.paid = None  # The tool then fails, once it has started.
    await stack.approve(approved, "dee")
    await stack.ended(runs[0])
    assert "The tool failed" in told(await stack.ended(runs[2]))[1]
    assert await used(stack) == [(None, 30)]


async def test_no_change_to_the_rule_refills_it_and_a_lower_max_holds_for_what_is_reserved(
    sayso, books
):
    stack = await sayso(books.agent, **POLICY)
    await stack.ended(await stack.start(task(60)))
    reworded = PETTY | {
        "when": "500 >= args.amount",
        "reason": "Small.",
        "budget": BUDGET | {"per": "2d"},
    }
    for rule in (reworded, reworded | {"name": "small"}, PETTY | {"name": "small"}, PETTY):
        await stack.deploy(rules=[rule])
        assert await used(stack) == [(None, 60)]
    assert (await outside(stack, 41))["status"] == "pending"

    run = await stack.start(json.dumps([SIGN, *json.loads(task(30))]))
    signing, unclaimed = await stack.pending(run), await outside(stack, 10)
    await stack.deploy(**with_budget(max=65))
    refusal = await stack.post(f"/v1/requests/{unclaimed['id']}/claim", "backend")
    assert (refusal.status_code, "no longer fits" in refusal.json()["detail"]) == (409, True)
    await stack.approve(signing, "dee")
    assert "had 5 left of 65" in (await stack.pending(run, tool="pay"))["rules"][0]["budget"]
    assert (await used(stack), books.paid) == ([(None, 60)], [60])


async def test_an_edit_is_no_way_round_a_budget(sayso, books):
    stack = await sayso(books.agent, **POLICY)
    for amount, status in [(70, "approved"), (31, "pending")]:
        run = await stack.start(task(900))
        edit = {"vendor": "acme", "amount": amount}
        edited = (await stack.approve(await stack.pending(run), "ben", arguments=edit)).json()
        assert edited["status"] == status
        await (stack.ended(run) if status == "approved" else stack.pending(run, revision=2))
    assert (edited["rules"][0]["approvers"], edited["preview"]) == (["directors"], "Pays 31.")
    assert (await used(stack), books.paid) == ([(None, 70)], [70])


async def test_a_budget_for_one_run_takes_in_its_sub_agents_and_no_call_from_outside(sayso, books):
    delegating = {
        "name": "jobs",
        "tool": "clerk",
        "effect": "allow",
        "budget": {"max": 2, "per": "1d"},
    }
    rules = [*with_budget(per="run")["rules"], delegating]
    stack = await sayso(books.boss, **POLICY | {"rules": rules})
    run = await stack.start(json.dumps([*json.loads(task(60)), ["clerk", {"task": task(40, 1)}]]))
    assert (await stack.pending(run))["arguments"]["amount"] == 1
    petty, jobs = (await stack.read("/v1/budgets"))["items"]
    assert (petty["run_id"], petty["used"], petty["per"], jobs["left"]) == (run, 100, None, 1)
    await stack.ended(await stack.start(task(100)))
    assert "this call belongs to no run" in (await outside(stack, 1))["rules"][0]["budget"]


async def test_outside_callers_share_the_budget_and_a_repeat_takes_nothing_more(sayso, ledger_url):
    stack = await sayso(database_url=ledger_url, **POLICY)
    calls = [
        outside(stack, 30, id=f"{stack.settings.task_queue}-{n % 5}", claim=n % 2 == 0)
        for n in range(10)
    ]
    statuses = {r["id"]: r["status"] for r in await asyncio.gather(*calls)}
    assert sorted(statuses.values()) == ["approved"] * 3 + ["pending"] * 2
    assert await used(stack) == [(None, 90)]
    for amount, why in [(-30, "negative"), ("3", "wrong type"), (1e300, None)]:
        request = await outside(stack, amount)
        assert request["status"] == "pending"
        assert why is None or why in str(request["rules"])


async def test_a_gateway_that_tries_again_joins_the_request_that_its_budget_opened(sayso):
    stack = await sayso(**POLICY)
    assert (await outside(stack, 90, join=True, claim=True))["claimed"]
    first, again = [await outside(stack, 90, join=True, claim=True) for _ in range(2)]
    assert (first["status"], again["id"]) == ("pending", first["id"])
    await stack.approve(first, "dee")
    await stack.deploy(**with_budget(max=900))
    assert (await outside(stack, 90, join=True, claim=True))["id"] == first["id"]
    assert (await stack.post(f"/v1/requests/{first['id']}/claim", "backend")).is_success
    assert await used(stack) == [(None, 90)]
