"""The Python clients against a real API."""

import asyncio

import pytest

from sayso import Client, SyncClient
from sayso.agents.scripted import call
from sayso.core.errors import Conflict, Forbidden, Invalid, NotFound, Unauthorized
from tests.support.shop import REFUND


async def pending(client, run):
    (request,) = (await client.list_requests(run_id=run.id, status="pending", wait=30)).items
    return request


async def test_a_run_is_started_answered_approved_and_read(sayso, shop):
    stack = await sayso(shop.agent(call("ask_human", question="Damaged?"), REFUND))
    async with Client(stack.url, await stack.token()) as client:
        assert (await client.me()).name == "ana"
        run = await client.start_run("support", "Refund A1")
        assert (await client.start_run("support", "Refund A1", id=run.id)).id == run.id
        assert (await client.reply(await pending(client, run), "Yes")).request.answer == "Yes"

        request = await pending(client, run)
        with pytest.raises(TimeoutError, match="still waiting"):
            await client.wait_run(run.id, timeout=0.05)
        grant = {"scope": "agent", "for": "1h"}
        edit = {**request.arguments, "amount": 120}
        approved, confirmed = await client.approve(request, arguments=edit, grant=grant)
        assert (approved.status, confirmed) == ("approved", True)
        assert (await client.wait_run(run.id)).status == "completed"
        assert shop.refunds == [120]

        events = await client.run_events(run.id)
        assert await client.run_events(run.id, after=events[-2].id) == events[-1:]
        assert "request.approved" in [e.kind for e in await client.request_events(request.id)]
        assert [r.id for r in (await client.list_runs(status="completed")).items] == [run.id]
        (given,) = (await client.list_grants()).items
        assert (await client.revoke_grant(given.id)).status == "revoked"


async def test_refusals_are_typed_and_carry_their_members(sayso, shop):
    rules = [{"tool": "refund", "effect": "ask", "approvers": ["finance"], "quorum": 2}]
    stack = await sayso(shop.agent(REFUND), rules=rules)
    ana, ben, cy = [Client(stack.url, await stack.token(name)) for name in ("ana", "ben", "cy")]
    async with ana, ben, cy, Client(stack.url, "wrong") as nobody:
        with pytest.raises(Unauthorized, match="unknown"):
            await nobody.me()
        with pytest.raises(Invalid, match="Did you mean 'support'") as unknown:
            await ana.start_run("suport", "Go")
        assert unknown.value.extra == {"known_agents": ["support"]}
        run = await ana.start_run("support", "Go")
        seen = await pending(ana, run)
        for id in ("missing", "", "..", f"{seen.id}/events"):
            with pytest.raises(NotFound):
                await ana.get_request(id)
        with pytest.raises(Forbidden):
            await ana.approve(seen)
        with pytest.raises(Invalid, match="cannot be sent as JSON"):
            await ben.approve(seen, arguments={"order_id": "A1", "amount": float("nan")})

        edited, _ = await ben.approve(seen, arguments={"order_id": "A1", "amount": 5})
        with pytest.raises(Conflict, match="ben edited it") as stale:
            await cy.approve(seen)
        assert (stale.value.extra["code"], stale.value.extra["revision"]) == ("stale", 2)
        assert (await cy.approve(edited)).request.status == "approved"


async def test_with_no_worker_only_an_edit_is_unconfirmed(sayso, shop, monkeypatch):
    monkeypatch.setattr("sayso.services.decisions.CONFIRM_SECONDS", 0.1)
    stack = await sayso(shop.agent(REFUND))
    async with Client(stack.url, await stack.token()) as client:
        request = await pending(client, await client.start_run("support", "Go"))
        await stack.stop_worker()
        decided = await client.approve(request, arguments={"order_id": "A1", "amount": 5})
        assert (decided.request.status, decided.confirmed) == ("pending", False)
        decided = await client.reject(request.id, reason="No")
        assert (decided.request.status, decided.confirmed) == ("rejected", True)


async def test_the_blocking_client_works_inside_a_running_loop(sayso, shop):
    stack = await sayso(shop.agent(REFUND))
    token = await stack.token()

    async def notebook():
        with SyncClient(stack.url, token) as client:
            run = client.start_run("support", "Go")
            assert client.list_requests(status="pending", wait=30).items[0].run_id == run.id
            client.cancel_run(run.id)
            return client.wait_run(run.id)

    # On a thread of its own, because this loop serves the API.
    assert (await asyncio.to_thread(asyncio.run, notebook())).status == "cancelled"


async def test_a_run_serves_for_its_id_and_a_page_for_its_items(sayso, shop):
    stack = await sayso(shop.agent(REFUND))
    async with Client(stack.url, await stack.token()) as client:
        assert not await client.list_runs()
        run = await client.start_run("support", "Refund A1")
        for request in await client.list_requests(status="pending", wait=30):
            await client.approve(request)
        with pytest.raises(Invalid, match="timeout"):
            await client.wait_run(run, timeout="soon")
        assert (await client.wait_run(run, timeout="30s")).status == "completed"
