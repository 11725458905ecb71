"""Reviewers see what they approve, and nothing that leaves the ledger gives a secret away."""

import asyncio

from sayso import Agent, Ask, Client, ToolContext, tool
from sayso.agents.scripted import call, scripted
from sayso.core import ids
from sayso.ledger.audit.export import Audit
from tests.support.histories import executions
from tests.support.shop import echo


def swapping(**options):
    @tool(preview=lambda game_token: f"Sell {game_token}", **options)
    def swap(game_token: str, api_key: str) -> dict:
        return {"game_token": game_token, "api_key": api_key}

    turn = call("swap", game_token="red-42", api_key="hunter22")
    return Agent("support", scripted(turn, "Done."), tools=[swap])


async def test_public_on_a_tool_or_in_the_config_shows_an_argument_everywhere(sayso):
    for agent, config in (
        (swapping(public=["game_token"]), {}),
        (swapping(), {"public": ["game_token"]}),
    ):
        stack = await sayso(agent, **config)
        run = await stack.start()
        request = await stack.pending(run)
        assert request["arguments"] == {"game_token": "red-42", "api_key": "********"}
        assert request["preview"] == "Sell red-42"
        await stack.approve(request)
        result = (await stack.event(run, "call.succeeded"))["data"]["result"]
        assert result == '{"game_token": "red-42", "api_key": "********"}'


async def test_public_on_a_gate_or_in_the_config_shows_an_external_argument(sayso):
    stack = await sayso(public={"swap": ["b_token"]})
    async with Client(stack.url, await stack.token("backend")) as client:

        @client.gate(public=["a_token"])
        async def swap(a_token: str, b_token: str, c_token: str): ...

        swapped = asyncio.create_task(swap("red", "blue", "green"))
        [request] = (await stack.read("/v1/requests", status="pending", wait=30))["items"]
        assert list(request["arguments"].values()) == ["red", "blue", "********"]
        await stack.approve(request)
        await swapped


async def test_a_credential_that_a_person_types_reaches_the_agent_and_nobody_else(sayso):
    key, got = "sk-" + "a1" * 12, []

    @tool
    def connect(ctx: ToolContext) -> str | Ask:
        got[:] = ctx.answers
        asks = (
            Ask("Key?"),
            Ask("Login?", form={"properties": {"user": {}, "password": {}}}),
            "Done.",
        )
        return asks[len(ctx.answers)]

    stack = await sayso(Agent("a", scripted(call("connect"), echo), tools=[connect]))
    run, login = await stack.start(), {"user": "kim", "password": "open sesame"}
    await stack.approve(await stack.pending(run), comment=f"Use {key}")
    await stack.reply(await stack.pending(run), f"It is {key}")
    reply = await stack.post(f"/v1/requests/{(await stack.pending(run))['id']}/reply", value=login)
    await stack.ended(run)
    assert got == [f"It is {key}", login]
    assert reply.json()["value"] == {"user": "kim", "password": "********"}
    async with Client(stack.url, await stack.token("backend")) as client:
        asking = asyncio.create_task(client.ask("Key?"))
        await stack.reply(outside := await stack.only_pending(), key)
        assert await asking == key
    paths = "/v1/requests", f"/v1/runs/{run}/events", f"/v1/requests/{outside['id']}/events"
    seen = [await stack.read(path) for path in (*paths, f"/v1/runs/{run}/messages")]
    seen += [record async for record in Audit(stack.ledger.db).records()]
    assert key not in str(seen) and "sesame" not in str(seen)
    assert (await stack.read("/v1/requests", q=key))["items"] == []


async def leaving(stack, workflow_id):
    """Every record and payload about one workflow that can be read from outside the ledger."""
    records = [record.model_dump_json() async for record in Audit(stack.ledger.db).records()]
    histories = await executions(stack.temporal, workflow_id)
    events = b"".join(event.SerializeToString() for each in histories for event in each.events)
    return str([records, await stack.read("/v1/requests"), events])


async def test_no_digest_of_a_pin_leaves_the_ledger_and_two_ledgers_agree_on_none(sayso):
    @tool(secret=["pin"])
    def unlock(pin: str) -> str:
        return "Open."

    seen = []
    for _ in range(2):
        agent = Agent("support", scripted(call("unlock", pin="4821"), echo), tools=[unlock])
        stack = await sayso(agent)
        run = await stack.start()
        request = await stack.pending(run)
        await stack.approve(request, arguments={"pin": "7395"})
        await stack.ended(run)
        outside = await leaving(stack, run)
        for pin in ("4821", "7395"):
            plain = ids.call_digest("support", None, "unlock", {"pin": pin})
            guesses = [plain, ids.call_id(run, 0, 0, plain), ids.digest({"pin": pin})]
            assert [guess for guess in guesses if guess in outside] == []
        [record] = [record async for record in Audit(stack.ledger.db).records()]
        assert record.digest.startswith("hmac-sha256:") and record.digest != record.proposed_digest
        stored = await stack.ledger.requests.get(request["id"])
        seen.append({record.digest, record.proposed_digest, stored.subject})
    assert not seen[0] & seen[1]


async def test_two_ledgers_give_the_same_external_call_different_ids_and_references(sayso):
    body = {"agent": "a", "tool": "unlock", "arguments": {"pin": "4821"}, "secret": ["pin"]}
    seen = []
    for _ in range(2):
        stack, found = await sayso(), set()
        for how in ({"join": True}, {"claim_id": "known"}):
            request = (await stack.post("/v1/requests", "backend", **body, **how)).json()
            workflow = stack.temporal.get_workflow_handle(f"request/{request['id']}")
            started = (await workflow.fetch_history()).events[0]
            input = started.workflow_execution_started_event_attributes.input.payloads[0].data
            memo = await (await workflow.describe()).memo_value("body")
            stored = await stack.ledger.requests.get(request["id"])
            found |= {request["id"], stored.subject, input, memo}
        seen.append(found)
    assert not seen[0] & seen[1]


async def test_a_call_with_no_secret_keeps_a_digest_that_an_auditor_can_check(sayso, shop):
    stack = await sayso(shop.agent(call("find_order", order_id="A1")))
    await stack.ended(await stack.start())
    [record] = [record async for record in Audit(stack.ledger.db).records()]
    plain = ids.call_digest("support", None, "find_order", record.arguments)
    assert record.digest == f"sha256:{plain}"
