"""What becomes of a `tools/call`."""

import asyncio
import json
from datetime import datetime

import pytest

from sayso.client import Client
from tests.support.mcp_gateway import (
    LEGACY,
    RULES,
    Scene,
    both_generations,
    error_of,
    held,
    rpc,
    text_of,
)
from tests.support.stack import eventually

PAY = ("pay", {"amount": 300, "to": "cy"})


async def test_an_allowed_call_is_forwarded_and_recorded(scene):
    await scene.start()
    async with scene.client() as client:
        assert text_of(await client.call_tool("echo", {"text": "hi"})) == '{"text": "hi"}'
        assert (await client.call_tool("fail", {})).is_error
    await scene.stop()

    assert scene.forwarded() == [("echo", {"text": "hi"}), ("fail", {})]
    recorded = {request["tool"]: request for request in await scene.requests()}
    assert recorded["echo"]["server"] == "bare"
    assert "call.succeeded" in await scene.timeline(recorded["echo"])
    assert "call.failed" in await scene.timeline(recorded["fail"])


@both_generations
async def test_a_held_call_runs_once_and_only_after_approval(scene, mode):
    await scene.start()
    async with scene.client(mode) as client:
        call = await held(client, *PAY)
        request = await scene.pending()
        assert (request["tool"], request["arguments"]) == PAY
        opened, expires = (datetime.fromisoformat(request[k]) for k in ("opened_at", "expires_at"))
        assert (expires - opened).total_seconds() == 300
        await client.call_tool("echo", {"text": "meanwhile"})
        assert scene.forwarded() == [("echo", {"text": "meanwhile"})]

        await scene.approve()
        assert json.loads(text_of(await call)) == PAY[1]
        await scene.recorded(request, "call.succeeded")

        again = await held(client, *PAY)
        assert (await scene.reject())["id"] != request["id"]
        await error_of(again)
    assert scene.forwarded().count(PAY) == 1


async def test_the_reviewers_edit_is_what_runs_and_the_model_is_told(scene):
    await scene.start()
    async with scene.client() as client:
        call = await held(client, "pay", {"amount": 300, "password": "hunter2hunter2"})
        request = await scene.pending()
        unfit = await scene.stack.approve(request, arguments={"amount": "lots"})
        assert unfit.status_code == 422
        await scene.approve(arguments=request["arguments"] | {"amount": 120})
        _, note = (await call).content

    assert scene.forwarded() == [("pay", {"amount": 120, "password": "hunter2hunter2"})]
    assert "A reviewer edited this call" in note.text
    assert "120" in note.text
    assert "hunter2" not in note.text


async def test_a_rejection_says_who_and_why_and_stands_for_a_repeat(scene):
    await scene.start()
    async with scene.client(LEGACY) as client:
        call = await held(client, *PAY)
        request = await scene.reject("Too much")
        error = await error_of(call)
        assert await error_of(client.call_tool(*PAY)) == error

    assert error.code == -32005
    assert error.message == "Security policy violation: rejected by ana, and not run: Too much"
    assert error.data == {"request_id": request["id"], "status": "rejected"}
    assert len(await scene.requests()) == 1
    assert scene.forwarded() == []


async def test_denied_and_expired_calls_say_which_and_why(scene):
    await scene.start(server="hasty")
    async with scene.client() as client:
        denied = await error_of(client.call_tool("purge", {}))
        expired = await error_of(client.call_tool(*PAY))

    assert (denied.code, denied.data["status"]) == (-32005, "denied")
    assert denied.message.startswith("Security policy violation: denied by policy")
    assert "Never in production" in denied.message
    assert (expired.code, expired.data["status"]) == (-32005, "expired")
    assert expired.message.startswith("Security policy violation: expired: nobody answered")
    assert scene.forwarded() == []


@both_generations
async def test_a_refusal_can_be_a_result(scene, mode):
    await scene.start(refusal="result")
    async with scene.client(mode) as client:
        result = await client.call_tool("purge", {})

    [request] = await scene.requests()
    assert result.is_error
    assert text_of(result).startswith("Security policy violation: denied by policy")
    assert result.meta["sayso/refusal"] == {"request_id": request["id"], "status": "denied"}


@both_generations
async def test_a_retry_joins_the_request_also_through_a_gateway_restart(scene, mode):
    await scene.start()
    async with scene.client(mode) as client:
        (await held(client, *PAY)).cancel()
        (await held(client, *PAY)).cancel()
    await scene.stop()

    await scene.start()
    async with scene.client(mode) as client:
        retry = await held(client, "pay", {"to": "cy", "amount": 300})
        await scene.approve()
        assert not (await retry).is_error

    assert len(await scene.requests()) == 1
    assert scene.forwarded() == [PAY]


@pytest.mark.parametrize("how", ["cancels", "closes its stream", "drops", "ends its session"])
async def test_nothing_is_forwarded_for_a_client_that_has_gone(scene, how):
    await scene.start()
    if how in ("cancels", "closes its stream"):
        async with scene.client(LEGACY) if how == "cancels" else scene.client() as client:
            (await held(client, *PAY)).cancel()
            await approve_and_see_nothing_run(scene)
    else:
        session = await scene.handshake()
        call = rpc("tools/call", name=PAY[0], arguments=PAY[1], _meta={"progressToken": 1})
        async with scene.http.stream("POST", scene.url, json=call, headers=session) as response:
            if how == "ends its session":
                await scene.http.delete(scene.url, headers=session)
                assert b"result" not in await response.aread()
        await approve_and_see_nothing_run(scene)

    async with scene.client() as client:
        assert not (await client.call_tool(*PAY)).is_error
    assert len(await scene.requests()) == 1, "The approval was kept for the retry."
    assert scene.forwarded() == [PAY]


async def approve_and_see_nothing_run(scene):
    await scene.holds_nothing()
    request = await scene.approve()
    assert (await scene.stack.request(request, wait=30))["status"] == "approved"
    assert scene.forwarded() == []


async def test_of_two_identical_calls_the_newer_gets_the_approval_and_the_other_asks_anew(scene):
    await scene.start()
    async with scene.client() as client:
        older, newer = await held(client, *PAY), await held(client, *PAY)
        first = await scene.approve()
        assert not (await newer).is_error
        second = await scene.reject()
        assert (await error_of(older)).data["request_id"] == second["id"] != first["id"]
    assert scene.forwarded() == [PAY]


async def test_two_gateways_spend_one_approval_once(scene):
    other = Scene(scene.stack, scene.journal.parent)
    other.agent = scene.agent
    async with other:
        await scene.start()
        await other.start()
        async with scene.client() as one, other.client() as two:
            calls = [await held(one, *PAY), await held(two, *PAY)]
            await scene.approve()
            await scene.reject()
            outcomes = await asyncio.gather(*calls, return_exceptions=True)
    assert sorted(isinstance(outcome, Exception) for outcome in outcomes) == [False, True]
    assert scene.forwarded() == [PAY]


async def test_a_caller_that_leaves_during_the_claim_is_not_forwarded_for(scene, monkeypatch):
    claim, claimed, left = Client.claim, asyncio.Event(), asyncio.Event()

    async def slow_reply(*arguments, **options):
        approved = await claim(*arguments, **options)
        claimed.set()
        await left.wait()
        return approved

    monkeypatch.setattr(Client, "claim", slow_reply)
    await scene.start()
    async with scene.client() as client:
        call = await held(client, *PAY)
        request = await scene.approve()
        await claimed.wait()
        call.cancel()
        await scene.holds_nothing()
        left.set()
    await scene.recorded(request, "Not forwarded")
    assert scene.forwarded() == []


@pytest.mark.parametrize(
    ("tool", "trust", "asks"),
    [("peek", False, True), ("peek", True, False), ("two_faced", True, True), ("pay", True, True)],
)
async def test_only_a_trusted_and_plain_read_only_hint_allows(scene, tool, trust, asks):
    await scene.start(trust_annotations=trust)
    async with scene.client() as client:
        if asks:
            (await held(client, tool, {})).cancel()
        else:
            await client.call_tool(tool, {})
    assert scene.forwarded() == ([] if asks else [(tool, {})])


@both_generations
async def test_ask_human_is_listed_once_and_returns_the_answer(scene, mode):
    await scene.start(ask_human=True)
    async with scene.client(mode) as client:
        pages = [await client.list_tools()]
        while pages[-1].next_cursor:
            pages.append(await client.list_tools(cursor=pages[-1].next_cursor))
        [listed] = [tool for page in pages for tool in page.tools if tool.name == "ask_human"]
        assert listed.input_schema["required"] == ["question"]

        question = {"question": "Which colour?", "choices": ["red", "blue"]}
        (await held(client, "ask_human", question)).cancel()
        call = await held(client, "ask_human", question)
        request = await scene.pending()
        assert request["choices"] == ["red", "blue"]
        await scene.stack.reply(request, "blue")
        assert text_of(await call) == "blue"

        call = await held(client, "ask_human", {"question": "What is the password?"})
        await scene.reject("Not telling")
        assert (await call).is_error
        assert "declined to answer" in text_of(await call)
        assert (await client.call_tool("ask_human", {})).is_error
    assert scene.forwarded() == []


async def test_cancelling_a_forwarded_call_reaches_the_server_and_the_record(scene):
    await scene.start()
    async with scene.client(LEGACY) as client:
        call = asyncio.create_task(client.call_tool("hang", {}))
        [sent] = await eventually(lambda: scene.received("tools/call"))
        call.cancel()
        [cancelled] = await eventually(lambda: scene.received("notifications/cancelled"))
    assert cancelled["params"]["requestId"] == sent["id"]
    await scene.recorded((await scene.requests())[0], "may have had its effect")


async def test_a_token_that_sayso_does_not_know_refuses_every_call(scene):
    await scene.start(sayso="sayso_unknown")
    async with scene.client() as client:
        error = await error_of(client.call_tool("echo", {}))
    assert (error.code, error.data["status"]) == (-32005, "unavailable")
    assert "token" in error.message
    assert scene.forwarded() == []


async def test_with_sayso_down_new_calls_are_refused_and_a_held_one_waits(sayso, tmp_path):
    async with Scene(await sayso(rules=RULES), tmp_path) as scene:
        await scene.start()
        async with scene.client() as client:
            call = await held(client, *PAY)
            await scene.stack.stop_api()
            error = await error_of(client.call_tool("echo", {}))
            assert (error.code, error.data) == (
                -32005,
                {"request_id": None, "status": "unavailable"},
            )
            assert "unreachable" in error.message
            assert (await client.list_tools()).tools
            assert scene.forwarded() == []

            await scene.stack.start_api()
            await scene.approve()
            assert not (await call).is_error
    assert scene.forwarded() == [PAY]


async def test_a_deny_rule_deployed_during_the_wait_wins(sayso, tmp_path):
    async with Scene(await sayso(), tmp_path) as scene:
        await scene.start()
        async with scene.client() as client:
            call = await held(client, "purge", {})
            await scene.stack.deploy(rules=RULES)
            await scene.approve()
            error = await error_of(call)
    assert (error.code, error.data["status"]) == (-32005, "denied")
    assert "Never in production" in error.message
    assert scene.forwarded() == []


async def test_a_call_withdrawn_just_before_its_claim_is_refused_as_cancelled(scene, monkeypatch):
    claim = Client.claim

    async def too_late(client, id, **options):
        await client.withdraw(id)
        return await claim(client, id, **options)

    monkeypatch.setattr(Client, "claim", too_late)
    await scene.start()
    async with scene.client() as client:
        refusal = asyncio.create_task(error_of(client.call_tool("pay", {"amount": 1})))
        await scene.approve()
        assert (await refusal).data["status"] == "cancelled"
    assert scene.forwarded() == []
