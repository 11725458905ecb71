"""Starting runs, streaming their events, and outages, over HTTP."""

import asyncio
import json

import pytest
from temporalio.client import Client

from sayso.runtime.temporal.payloads import CONVERTER
from tests.support.servers import Postgres, TemporalServer
from tests.support.shop import REFUND
from tests.support.stack import detail, eventually

FINANCE = [{"tool": "refund", "effect": "ask", "approvers": ["finance"]}]


async def test_starting_a_run_is_idempotent_by_its_id(sayso, shop, database_url):
    stack = await sayso(shop.agent(REFUND), default="allow", database_url=database_url)
    id = f"order-{stack.port}"
    body = {"agent": "support", "input": "Go.", "id": id}
    await stack.token()
    racing = await asyncio.gather(*(stack.post("/v1/runs", **body) for _ in range(4)))
    assert sorted(response.status_code for response in racing) == [200, 200, 200, 201]
    await stack.ended(id)
    assert (await stack.post("/v1/runs", **body)).json()["status"] == "completed"
    detail(await stack.post("/v1/runs", **{**body, "input": "Other."}), 409)
    detail(await stack.post("/v1/runs", "ben", **body), 409)
    assert "already completed" in detail(await stack.post(f"/v1/runs/{id}/cancel"), 409)
    assert shop.refunds == [300]


async def test_an_unknown_agent_is_refused_with_the_known_ones(sayso, shop):
    stack = await sayso(shop.agent(), shop.agent(name="billing"))
    await stack.stop_worker()
    await stack.runtime.processes.refresh()
    fault = detail(await stack.post("/v1/runs", agent="suport", input="Go."), 422)
    assert "Did you mean 'support'? Known agents: billing, support." in fault


async def test_a_service_keeps_to_its_agents_and_alone_acts_for_others(sayso, shop):
    stack = await sayso(
        shop.agent(), shop.agent(name="billing"), services={"till": {"agents": ["bill*"]}}
    )
    detail(await stack.post("/v1/runs", "till", agent="support", input="Go."), 403)
    billing = {"agent": "billing", "input": "Go."}
    detail(await stack.post("/v1/runs", "ana", on_behalf_of="ben", **billing), 403)
    detail(await stack.post("/v1/runs", "till", on_behalf_of="bem", **billing), 422)
    run = (await stack.post("/v1/runs", "till", on_behalf_of="ben", **billing)).json()
    assert (run["started_by"], run["opened_by"]) == ("ben", "till")


async def test_events_stream_live_and_resume_after_the_last_one_seen(sayso, shop):
    stack = await sayso(shop.agent(REFUND), rules=FINANCE)

    async def until(kind, start, **headers):
        headers["Authorization"] = f"Bearer {await stack.token('ben')}"
        async with stack.http.stream("GET", "/v1/events", headers=headers) as response:
            await start()
            seen = []
            async for line in response.aiter_lines():
                if line.startswith("data: "):
                    seen.append(json.loads(line[6:]))
                    if seen[-1]["kind"] == kind:
                        return seen
        raise AssertionError("the stream ended")

    opened = (await until("request.opened", stack.start))[-1]
    await stack.approve({"id": opened["request_id"]}, "ben")
    resumed = await until(
        "run.completed", lambda: asyncio.sleep(0), **{"Last-Event-ID": str(opened["id"])}
    )
    assert resumed == [e for e in await stack.events(opened["run_id"]) if e["id"] > opened["id"]]


@pytest.mark.parametrize("lost", ["Temporal", "The ledger"])
async def test_an_outage_answers_503_and_loses_no_wait(sayso, shop, tmp_path, lost):
    with TemporalServer(tmp_path / "t") as temporal, Postgres(tmp_path / "p") as postgres:
        client = await Client.connect(temporal.address, data_converter=CONVERTER)
        stack = await sayso(shop.agent(REFUND), on=client, database_url=postgres.new_database())
        run = await stack.start()
        request = await stack.pending(run)
        server = temporal if lost == "Temporal" else postgres
        server.kill()

        async with asyncio.timeout(10):
            replies = await asyncio.gather(
                stack.approve(request, decision_id="d1"),
                stack.post("/v1/runs", agent="support", input="Go."),
                stack.http.get("/readyz"),
            )
        if lost == "Temporal":  # A decision needs only the ledger.
            assert replies.pop(0).json()["status"] == "approved"
        assert all(detail(reply, 503).startswith(lost) for reply in replies)
        assert (await stack.http.get("/healthz")).status_code == 200

        await asyncio.to_thread(server.start)

        async def accepted():
            return (await stack.approve(request, decision_id="d1")).status_code == 200

        await eventually(accepted, 90)
        await stack.ended(run)
        assert shop.refunds == [300]
        assert len((await stack.read("/v1/runs"))["items"]) == 1
        await stack.close()
