"""What an agent that runs elsewhere can add to a request, and taking a request back."""

import asyncio
import signal
import sys

import pytest

from sayso import Client, ConfigError, Conflict, Forbidden, Refused, TooLarge
from tests.support.processes import environment

SERVICES = {"backend": {"agents": ["*"]}, "other": {"agents": ["*"]}}
RULES = [
    {"tool": "pay", "when": "facts.known && context.limit >= args.amount", "effect": "allow"},
    {"name": "few", "tool": "mail", "effect": "allow", "budget": {"max": 1, "per": "run"}},
    {"tool": "purge", "effect": "deny", "reason": "Never"},
]
PAY = {"tool": "pay", "arguments": {"amount": 300}}
TOLD = {
    "task": "Pay Bo with hunter2-9",
    "last_words": "Paying.",
    "preview": "Bo gets 300",
    "context": {"limit": 100, "api_key": "hunter2-9"},
    "facts": {"known": True},
    "session": "chat/1",
}


@pytest.fixture
async def stack(sayso):
    return await sayso(rules=RULES, services=SERVICES)


async def client_of(stack, name="backend"):
    return Client(stack.url, await stack.token(name), agent="bot")


async def test_policy_and_reviewers_get_what_a_service_tells_them(stack):
    client, id = await client_of(stack), f"pay-{stack.port}"
    request = await client.open_request(id=id, **PAY, **TOLD)
    masked = {"task": "Pay Bo with ********", "context": {"limit": 100, "api_key": "********"}}
    assert request.model_dump(include=set(TOLD)) == TOLD | masked
    allowed = await client.open_request(**PAY, **TOLD | {"context": {"limit": 300}})
    assert (request.status, allowed.status) == ("pending", "approved")

    # Another wording of the story is the same request. Anything that a decision rests on is not.
    assert (await client.open_request(id=id, **PAY, **TOLD | {"task": "Pay"})).id == id
    assert (await client.open_request(join=True, **PAY, **TOLD)).id == id
    for other in ({"session": "2"}, {"preview": "?"}, {"facts": {}}, {"context": {"limit": 1}}):
        with pytest.raises(Conflict):
            await client.open_request(id=id, **PAY, **TOLD | other)
        assert (await client.open_request(join=True, **PAY, **TOLD | other)).id != id

    # The facts were of the call as it was, so they must not allow the edited one.
    edited = (await stack.approve({"id": id}, arguments={"amount": 50})).json()
    assert (edited["facts"], edited["preview"]) == (None, None)
    assert "before the edit" in edited["facts_error"] and edited["rules"][0]["name"] == "default"

    for name in ("context", "facts"):
        with pytest.raises(Forbidden, match=name):
            await (await client_of(stack, "ben")).open_request(**PAY, **{name: {"known": True}})
        with pytest.raises(TooLarge):
            await client.open_request(**PAY, **{name: {"a": "a" * 20_000}})


async def test_a_grant_and_a_budget_for_one_run_cover_one_openers_session(sayso, database_url):
    stack = await sayso(rules=RULES, services=SERVICES, database_url=database_url)
    client, other = await client_of(stack), await client_of(stack, "other")

    first = await client.open_request(tool="ship", session="a")
    assert (await stack.approve({"id": first.id}, grant={"scope": "run"})).status_code == 200
    (grant,) = (await stack.read("/v1/grants"))["items"]
    assert (grant["session"], grant["run_id"], bool(grant["expires_at"])) == ("a", None, True)
    for who, session in ((client, "b"), (other, "a"), (client, None), (client, "a")):
        last = await who.open_request(tool="ship", session=session)
    assert (await client.wait_request(last)).status == "approved"
    assert [g["used"] for g in (await stack.read("/v1/grants"))["items"]] == [1]

    calls = [(client, "a"), (client, "a"), (client, "b"), (other, "a"), (client, None)]
    opened = [await who.open_request(tool="mail", session=session) for who, session in calls]
    assert [each.pending for each in opened] == [False, True, False, False, True]
    budgets = (await stack.read("/v1/budgets"))["items"]
    assert sorted((b["session"], b["run_id"], b["used"]) for b in budgets) == [
        (name, None, 1) for name in "aab"
    ]


async def test_the_opener_withdraws_until_it_has_claimed(stack):
    client = await client_of(stack)
    waiting, approved, claimed, rejected = [await client.open_request(**PAY) for _ in range(4)]
    for name in ("ana", "other"):
        assert (await stack.post(f"/v1/requests/{waiting.id}/withdraw", name)).status_code in (
            403,
            404,
        )
    for _ in range(2):
        await client.withdraw(waiting)
        assert (await client.wait_request(waiting)).outcome == "cancelled: withdrawn by backend"
    assert (await stack.approve({"id": waiting.id})).status_code == 409

    for request in (approved, claimed):
        await stack.approve({"id": request.id})
    await stack.reject({"id": rejected.id})
    assert (await client.withdraw(approved)).call_status == "cancelled"
    await client.claim(claimed.id)
    for act, request, code in (
        (client.claim, approved, "withdrawn"),
        (client.withdraw, claimed, "spent"),
        (client.withdraw, rejected, "settled"),
    ):
        with pytest.raises(Conflict) as refusal:
            await act(request.id)
        assert refusal.value.code == code


async def test_with_no_worker_a_withdrawal_beats_an_approval_that_is_queued(stack):
    client = await client_of(stack)
    request = await client.open_request(**PAY)
    await stack.stop_worker()
    await stack.signal(request.model_dump(), "approve", by="ana")
    response = await stack.post(f"/v1/requests/{request.id}/withdraw", "backend")
    assert (response.status_code, response.json()["status"]) == (200, "cancelled")
    assert "withdrawn" in (await stack.approve({"id": request.id})).json()["detail"]
    await stack.start_worker()
    await client.wait_request(request)
    with pytest.raises(Conflict):
        await client.claim(request.id)


async def test_a_gate_tells_its_story_returns_refusals_and_withdraws_when_cancelled(stack):
    client = await client_of(stack)

    async def facts(amount):
        return {"known": amount < 500}

    async def pay(amount: int) -> str:
        return "Paid"

    told = {"context": {"limit": 900}, "facts": facts, "preview": lambda amount: f"Pay {amount}"}
    gated = client.gate(pay, on_refused="return", **told)
    assert await gated(300) == "Paid"
    purge = client.gate(lambda: None, tool="purge", on_refused="return")
    assert await asyncio.to_thread(purge) == "Denied by policy, and not run: Never"
    with pytest.raises(ConfigError, match="on_refused"):
        client.gate(pay, on_refused="ignore")

    task = asyncio.create_task(gated(600))
    assert (request := await stack.only_pending())["preview"] == "Pay 600"
    task.cancel()
    await asyncio.wait([task])
    assert (await stack.request(request, wait=30))["status"] == "cancelled"

    # This one is cancelled while its request is still on the way.
    task = asyncio.create_task(client.request_approval("hasty"))
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    (request,) = (await stack.read("/v1/requests", tool="hasty"))["items"]
    assert request["call_status"] == "cancelled"

    kept = client.gate(pay, id=lambda amount: f"kept-{stack.port}")
    task = asyncio.create_task(kept(600))
    request = await stack.only_pending()
    task.cancel()
    await asyncio.wait([task])
    assert (await stack.approve(request)).status_code == 200
    await client.withdraw(request["id"])
    with pytest.raises(Refused, match="withdrawn") as refusal:
        await kept(600)
    assert refusal.value.code == "cancelled"


async def test_ctrl_c_withdraws_the_request_of_a_blocking_gate(stack):
    code = (
        "import signal, sayso; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "sayso.SyncClient().gate(lambda: None, tool='pay')()"
    )
    env = environment({"SAYSO_URL": stack.url, "SAYSO_TOKEN": await stack.token("backend")})
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", code, env=env)
    request = await stack.only_pending()
    process.send_signal(signal.SIGINT)
    await process.wait()
    assert (await stack.request(request))["call_status"] == "cancelled"
