"""Everything but the call itself passes through, and the server may fail."""

import asyncio
import json

import mcp
import pytest
from mcp.types import ElicitResult

from sayso.gateway import sessions
from tests.support.mcp_bank import Bank
from tests.support.mcp_gateway import (
    LEGACY,
    MODERN,
    both_generations,
    error_of,
    held,
    rpc,
    text_of,
)
from tests.support.mcp_servers import bare_server
from tests.support.model_servers import Loopback, Reply
from tests.support.stack import eventually

PAY = ("pay", {"amount": 300, "to": "cy"})


@pytest.mark.parametrize("mode", ["auto", LEGACY])
async def test_a_client_sees_the_server_as_it_would_directly(scene, bank, mode):
    async def tools_of(client):
        listing = await client.list_tools()
        for tool in listing.tools:
            if tool.name in ("refund", "pay_all"):  # Their results need room for word of an edit.
                tool.output_schema.pop("properties", None)
        return listing

    async def view(url):
        async with mcp.Client(url, mode=mode) as client:
            return [
                client.protocol_version,
                client.server_info,
                client.server_capabilities,
                client.instructions,
                await tools_of(client),
                await client.list_resources(),
                await client.read_resource("bank://balance"),
                await error_of(client.read_resource("bank://nothing")),
                await client.list_prompts(),
                await client.get_prompt("remind", {"who": "Zoë"}),
                await client.call_tool("echo", {"text": "hi"}),
            ]

    through = await view(scene.url)
    assert through == await view(bank.url)
    assert through[0] == (MODERN if mode == "auto" else "2025-11-25")


async def test_unknown_methods_and_meta_pass_both_ways(scene):
    await scene.start()
    session = await scene.handshake()
    params = {"odd": [None, 1.5, "é"], "_meta": {"acme/trace": "t1"}}
    poke = {"jsonrpc": "2.0", "method": "acme/poke", "params": params}
    assert (await scene.http.post(scene.url, json=poke, headers=session)).status_code == 202
    mirror = await scene.http.post(
        scene.url, json=rpc("acme/mirror", "x", **params), headers=session
    )
    call = rpc("tools/call", name="echo", _meta=params["_meta"])
    await scene.http.post(scene.url, json=call, headers=session)

    assert mirror.json() == {"jsonrpc": "2.0", "id": "x", "result": {"mirror": params}}
    assert scene.received("acme/poke") == [poke]
    assert scene.received("tools/call")[0]["params"]["_meta"] == params["_meta"]


@both_generations
async def test_progress_keeps_growing_from_the_wait_into_the_servers_own(
    scene, bank, mode, monkeypatch
):
    monkeypatch.setattr("sayso.gateway.gate._PROGRESS_SECONDS", 0.05)
    seen = []

    async def progress(value, total, message):
        seen.append((value, total, message))

    async with scene.client(mode) as client:
        call = asyncio.create_task(client.call_tool(*PAY, progress_callback=progress))
        await eventually(lambda: len(seen) >= 3)
        request = await scene.approve()
        await call
        await eventually(lambda: seen[-1][:2] == (2, 2))

    values = [value for value, _, _ in seen]
    assert values == sorted(set(values))
    assert len(values) >= 6
    assert request["id"] in seen[0][2]


async def test_an_edit_reaches_the_headers_that_repeat_arguments(scene, bank):
    async with scene.client() as client:
        await client.list_tools()
        call = await held(client, *PAY)
        await scene.approve(arguments={"amount": 300, "to": "dee"})
        assert (await call).structured_content["result"] == "Paid 300 to dee."
    assert bank.headers["mcp-param-payee"] == "dee"


@both_generations
async def test_the_server_can_ask_the_client_within_one_approved_call(scene, bank, mode):
    async def elicit(context, params):
        return ElicitResult(action="accept", content={"text": "rent"})

    async with scene.client(mode, elicitation_callback=elicit) as client:
        call = await held(client, "pay_with_memo", {"amount": 300})
        request = await scene.approve(arguments={"amount": 120})
        assert text_of(await call).startswith("Paid 120 for rent.")

    assert bank.payments == [(120, "rent")]
    assert len(await scene.requests()) == 1
    await scene.recorded(request, "call.succeeded")


async def test_a_paused_call_goes_on_once_and_only_as_itself(scene, bank):
    async def unused(context, params):
        raise AssertionError

    async with scene.client(elicitation_callback=unused) as client:

        def send(amount, **more):
            call = client.session.call_tool(
                "pay_with_memo", {"amount": amount}, allow_input_required=True, **more
            )
            return asyncio.create_task(call)

        first = send(300)
        await scene.approve()
        paused = await first
        memo = ElicitResult(action="accept", content={"text": "rent"})
        answers = dict.fromkeys(paused.input_requests, memo)
        more = {"request_state": paused.request_state, "input_responses": answers}

        other = send(9000, **more)
        await scene.reject()
        assert (await error_of(other)).code == -32005
        assert text_of(await send(300, **more)) == "Paid 300 for rent."
        again = send(300, **more)
        await scene.reject()
        assert (await error_of(again)).code == -32005
    assert bank.payments == [(300, "rent")]


async def test_stateless_clients_with_the_same_ids_get_their_own_messages(scene, bank):
    async def talk(text):
        heard = []

        async def progress(value, total, message):
            heard.append(message)

        async with (
            scene.client() as client,
            client.listen(resource_subscriptions=["bank://balance"]) as events,
        ):
            result = await client.call_tool("echo", {"text": text}, progress_callback=progress)
            event = await anext(aiter(events))
            return text_of(result), await eventually(lambda: heard), event.uri

    assert await asyncio.gather(talk("a"), talk("b")) == [
        ("a", ["a"], "bank://balance"),
        ("b", ["b"], "bank://balance"),
    ]


@pytest.mark.parametrize(
    ("paging", "most_pages"),
    [
        ("second is empty", 3),
        ("ends empty", 4),
        ("ends empty and refuses it", 4),
        ("circles", 5),
        ("never ends", 20),
    ],
)
async def test_a_tool_on_the_last_page_can_be_called_whatever_the_cursors(
    scene, paging, most_pages, monkeypatch
):
    monkeypatch.setattr("sayso.agents.mcp.listing._MAX_PAGES", 20)
    await scene.start(bare_server(scene.journal, paging))
    call = rpc("tools/call", name="environment")
    response = await scene.http.post(scene.url, json=call, headers=await scene.handshake())
    assert "result" in response.json()
    assert scene.forwarded() == [("environment", {})]
    assert len(scene.received("tools/list")) <= most_pages


@both_generations
async def test_an_empty_cursor_is_relayed_both_ways_and_ask_human_is_listed_once(scene, mode):
    await scene.start(bare_server(scene.journal, "second is empty"), ask_human=True)
    async with scene.client(mode) as client:
        pages = [await client.list_tools()]
        while pages[-1].next_cursor is not None:
            pages.append(await client.list_tools(cursor=pages[-1].next_cursor))
    names = [tool.name for page in pages for tool in page.tools]
    assert [page.next_cursor for page in pages] == ["", "8", None]
    assert len(names) == len(set(names)) == 11


async def test_a_changed_tool_list_reaches_the_client_and_the_check(scene):
    heard = []

    async def hear(message):
        heard.append(message.method)

    await scene.start()
    async with scene.client(LEGACY, message_handler=hear) as client:
        assert not (await client.call_tool("echo", {})).is_error
        stricter = {"type": "object", "required": ["text"]}
        await client.call_tool("learn", {"name": "echo", "inputSchema": stricter})
        await eventually(lambda: "notifications/tools/list_changed" in heard)
        assert "'text' is a required property" in text_of(await client.call_tool("echo", {}))


@both_generations
async def test_a_crash_is_an_error_and_the_next_call_gets_a_new_server(scene, mode):
    await scene.start()
    async with scene.client(mode) as client:
        error = await error_of(client.call_tool("crash", {}))
        assert not (await client.call_tool("echo", {})).is_error

    assert error.code == -32000
    assert "may have had its effect" in error.message
    assert scene.forwarded() == [("crash", {}), ("echo", {})]
    await scene.recorded({"id": error.data["request_id"]}, "may have had its effect")
    if mode == LEGACY:
        first, second = scene.received("initialize")
        assert first["params"] == second["params"]
        assert len(scene.received("notifications/initialized")) == 2


@both_generations
async def test_with_the_server_down_rejection_works_and_an_approval_is_kept(scene, bank, mode):
    async with scene.client(mode) as client:
        await client.list_tools()
        await bank.stop()

        call = await held(client, "pay", {"amount": 1, "to": "cy"})
        await scene.reject()
        assert (await error_of(call)).code == -32005

        call = await held(client, *PAY)
        await scene.approve()
        error = await error_of(call)
        assert error.code == -32000
        assert "the MCP server is down" in error.message
        assert "Nothing was run" in (await error_of(client.call_tool("echo", {"text": ""}))).message

        await bank.start()
        assert text_of(await client.call_tool(*PAY)) == "Paid 300 to cy."
    assert bank.payments == [(300, "cy")]


async def test_a_call_to_a_server_that_was_never_up_is_checked_before_it_runs(scene):
    bank = Bank()
    await scene.start(bank.url)
    async with scene.client() as client:
        call = await held(client, "pay", {"amount": "lots", "to": "cy"})
        async with bank:
            await scene.approve()
            assert "'lots' is not of type 'integer'" in text_of(await call)
    assert bank.payments == []


async def test_a_server_that_wants_credentials_says_so(scene):
    with Loopback(lambda received: Reply(401)) as locked:
        await scene.start(locked.url)
        hello = await scene.http.post(scene.url, json=rpc("initialize"))
    assert "HTTP 401; check the credentials in --header" in hello.json()["error"]["message"]
    assert "mcp-session-id" not in hello.headers


async def test_the_server_gets_the_environment_without_our_tokens(scene, monkeypatch):
    ours = ["SAYSO_TOKEN", "SAYSO_REVIEWER_TOKEN", "SAYSO_GATEWAY_TOKEN"]
    for name in [*ours, "BANK_KEY"]:
        monkeypatch.setenv(name, "secret")
    await scene.start()
    async with scene.client() as client:
        environment = json.loads(text_of(await client.call_tool("environment", {})))
    assert environment["BANK_KEY"] == "secret"
    assert not environment.keys() & set(ours)


async def test_an_idle_session_makes_way_for_a_new_one(scene, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_SESSIONS", 2)
    await scene.start()
    opened = [await scene.handshake() for _ in range(3)]
    pings = [await scene.http.post(scene.url, json=rpc("ping"), headers=one) for one in opened]
    assert [ping.status_code for ping in pings] == [404, 200, 200]
