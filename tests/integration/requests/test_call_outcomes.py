"""A request's call, revisions and queued cancellation, as the API and the audit give them."""

import json

from sayso import Ask, ToolContext, tool
from sayso.agents.scripted import call
from sayso.core.masking.masks import MASK
from sayso.ledger.audit.export import Audit
from tests.support.flag import Flag
from tests.support.shop import REFUND


async def test_a_request_follows_its_call_to_the_end(sayso, shop, database_url):
    release = Flag()

    @tool(secret=["pin"])
    async def pay(pin: str, ctx: ToolContext) -> str | Ask:
        await release.wait()
        if not ctx.answers:
            return Ask("Which account?")
        raise ValueError(f"{pin} is wrong")

    agent = shop.agent(call("pay", pin="pin-4711"), tools=[pay])
    stack = await sayso(agent, database_url=database_url)
    request = await stack.pending(run := await stack.start())
    path = f"/v1/requests/{request['id']}"
    assert request["call_status"] == "waiting"
    await stack.approve(request)
    await stack.event(run, "call.started")
    assert (await stack.read(path, wait_call=0.1))["call_status"] == "running"
    release.set()
    question = await stack.pending(run, kind="question")
    assert (await stack.read(path))["call_status"] == "asking"
    await stack.reply(question, "Mine")
    ended = await stack.read(path, wait_call=30)
    assert ended["call_status"] == "failed"
    assert f"{MASK} is wrong" in ended["call_result"]
    for q in ("failed", '"is wrong"'):
        assert (await stack.read("/v1/requests", q=q))["items"] == [ended]


async def test_each_revision_has_its_author_and_masked_difference(sayso, shop, database_url):
    @tool(secret=["pin"])
    def pay(note: str, amount: float, pin: str) -> None: ...

    first = {"note": "n" * 200, "amount": 312.4, "pin": "pin-4711"}
    rules = [{"tool": "pay", "effect": "ask", "quorum": 2}]
    agent = shop.agent(call("pay", **first), tools=[pay])
    stack = await sayso(agent, rules=rules, database_url=database_url)
    request = await stack.pending(run := await stack.start())
    await stack.approve(request, "ben", arguments=request["arguments"] | {"amount": 49})
    await stack.approve(request, "cy", arguments=first | {"amount": 49, "pin": "0815"}, revision=2)
    await stack.approve(request, "dee", revision=3)
    await stack.ended(run)

    revisions = (await stack.request(request))["revisions"]
    assert [(r["revision"], r["by"], r["changes"]) for r in revisions] == [
        (2, "ben", [{"path": ["amount"], "kind": "changed", "before": 312.4, "after": 49}]),
        (3, "cy", [{"path": ["pin"], "kind": "changed", "before": MASK, "after": MASK}]),
    ]
    (record,) = [each async for each in Audit(stack.ledger.db).records()]
    assert json.loads(record.model_dump_json())["revisions"] == revisions


async def test_an_approval_that_a_cancel_follows_runs_nothing(sayso, shop):
    stack = await sayso(shop.agent(REFUND))
    request = await stack.pending(run := await stack.start())
    await stack.stop_worker()
    assert (await stack.approve(request, decision_id="once")).status_code == 200
    await stack.post(f"/v1/runs/{run}/cancel")
    assert (await stack.approve(request, decision_id="once")).json()["call_status"] == "cancelled"
    await stack.start_worker()
    await stack.ended(run, "cancelled")
    assert (await stack.request(request))["call_status"] == "cancelled"
    assert shop.refunds == []


async def test_a_grant_sent_by_hand_that_can_never_apply_is_refused(sayso, shop):
    stack = await sayso(shop.agent(REFUND))
    request = await stack.pending(run := await stack.start())
    grant = {"scope": "agent", "when": "args.total <= 100"}
    await stack.signal(request, "approve", by="ana", grant=grant)
    await stack.event(run, "decision.refused", "no argument 'total'")
    assert ((await stack.read("/v1/grants"))["items"], shop.refunds) == ([], [])
