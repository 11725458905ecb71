"""What an agent's MCP tool and the gateway make of a server's replies, over both transports."""

import sys

import pytest

from sayso import MCPServer
from sayso.agents.mcp.connection import Connection
from sayso.agents.mcp.listing import list_tools
from sayso.agents.mcp.tools import MCPTool
from sayso.agents.mcp.wire import MAX_VALUES, Unanswered, decode
from sayso.agents.tools.base import NoAnswer, ToolFailed
from sayso.core.calls.mcp_results import adds_to
from sayso.core.json.exact import number, write_json
from tests.support import mcp_broken
from tests.support.mcp_gateway import rpc
from tests.support.model_servers import Loopback, Reply
from tests.support.stack import eventually

EXACT = "1.123456789012345678"
ROWS = f'{{"rows": [{EXACT}, 1.10]}}'
FOUND = f'{{"content": [{{"type": "text", "text": "Found 2 rows."}}], "structuredContent": {ROWS}}}'


@pytest.fixture(params=["stdio", "http"])
def upstream(request):
    """The server's command or URL."""

    def answer(received):
        status, media_type, body = mcp_broken.reply_to(received.text)
        return Reply(status, body, {"content-type": media_type, "location": "/sign-in"})

    with Loopback(answer) as server:
        yield server.url if request.param == "http" else [sys.executable, "-S", mcp_broken.__file__]


def faults_of(upstream):
    return mcp_broken.HTTP_FAULTS if isinstance(upstream, str) else mcp_broken.STDIO_FAULTS


@pytest.fixture
async def connection(upstream):
    connection = Connection(MCPServer("s", **{"url" if "/" in upstream else "command": upstream}))
    await connection.refresh()
    yield connection
    await connection.close()


def run(connection, **arguments):
    return MCPTool(connection, connection.listed[-1]).run(arguments, None)


@pytest.fixture
async def through_gateway(scene, upstream):
    await scene.start(upstream)
    headers = await scene.handshake() | {"accept": "application/json"}

    async def call(name="echo", **arguments):
        body = write_json(rpc("tools/call", name=name, arguments=arguments))
        sent = headers | {"content-type": "application/json"}
        return await scene.http.post(scene.url, content=body, headers=sent)

    yield call
    await scene.stop()


async def recorded(scene, count):
    """Wait until so many calls have ended, and return their requests."""

    async def ended():
        found = [
            r for r in await scene.requests(status="approved") if r["call_status"] != "running"
        ]
        return found if len(found) == count else None

    return await eventually(ended)


async def test_a_tool_that_gets_no_json_rpc_answer_has_an_unknown_outcome(connection, upstream):
    for fault, words in faults_of(upstream).items():
        with pytest.raises(NoAnswer, match=f"gave no answer .*{words}"):
            await run(connection, fault=fault)
    with pytest.raises(NoAnswer, match="not in the form that MCP defines"):
        await run(connection, result='{"content": 3}')
    with pytest.raises(ToolFailed, match="No"):
        await run(connection, fault="own error")


async def test_the_gateway_records_a_call_with_no_answer_as_unknown(
    scene, through_gateway, upstream
):
    for fault, words in (faults := faults_of(upstream)).items():
        message = (await through_gateway(fault=fault)).json()["error"]["message"]
        assert words in message and "may have had its effect" in message, fault
    await through_gateway(fault="own error")
    ended = {
        r["arguments"]["fault"]: r["call_status"] for r in await recorded(scene, len(faults) + 1)
    }
    assert ended == dict.fromkeys(faults, "unknown") | {"own error": "failed"}


async def test_a_stream_that_cannot_be_resumed_is_not_taken_for_a_call_never_sent(scene):
    def answer(received):
        if received.body["method"] != "tools/call":
            status, media_type, body = mcp_broken.reply_to(received.text)
            return Reply(status, body, {"content-type": media_type})
        server.__exit__()
        return Reply(200, "id: 1\nretry: 1\ndata:\n\n", {"content-type": "text/event-stream"})

    with Loopback(answer) as server:
        await scene.start(server.url)
        call = rpc("tools/call", name="echo")
        reply = await scene.http.post(scene.url, json=call, headers=await scene.handshake())
    assert "may have had its effect" in reply.text
    assert (await recorded(scene, 1))[0]["call_status"] == "unknown"


async def test_a_tool_gives_structured_content_beside_text_with_exact_numbers(connection):
    for fault in ("", "event") if connection.server.url else ("",):
        both = await run(connection, result=FOUND, fault=fault)
        assert write_json(both) == f'["Found 2 rows.", {ROWS}]'
    with pytest.raises(ToolFailed, match=f"(?s)Found 2 rows.*{EXACT}"):
        await run(connection, result=FOUND[:-1] + ', "isError": true}')
    assert write_json(await run(connection, result=f'{{"structuredContent": {ROWS}}}')) == ROWS
    received = await run(connection, amount=number(EXACT))
    assert f'"amount":{EXACT}' in received and "sayso/" not in received


async def test_the_gateway_relays_and_records_structured_content_and_exact_numbers(
    scene, through_gateway
):
    relayed = (await through_gateway(result=FOUND)).text
    assert ROWS.replace(" ", "") in relayed and "sayso/" not in relayed
    assert EXACT in (await recorded(scene, 1))[0]["call_result"]
    (echoed,) = (await through_gateway(amount=number(EXACT))).json()["result"]["content"]
    assert f'"amount":{EXACT}' in echoed["text"] and "_meta" not in echoed["text"]


@pytest.mark.parametrize(
    ("texts", "structured", "adds"),
    [
        (["Found 2 rows."], {"count": 2}, True),
        (['{"a": 1}'], {"a": 1, "b": 2}, True),
        ([], {"result": []}, True),
        (['{"b": 2,\n "a": 1}'], {"a": 1, "b": 2}, False),
        (['Found:\n```json\n{"a": 1, "b": 2}\n```'], {"a": 1, "b": 2}, False),
        (["Hello"], {"result": "Hello"}, False),
        (["1", "2"], {"result": [1, 2]}, False),
    ],
)
def test_structured_content_is_left_out_only_if_the_text_holds_it(texts, structured, adds):
    assert adds_to(texts, structured) == adds


async def test_an_empty_cursor_is_followed_and_a_tool_that_needs_tasks_is_not_offered(connection):
    assert [tool["name"] for tool in connection.listed] == ["first", "echo"]


async def test_the_gateway_asks_nobody_about_a_call_that_lacks_its_task(scene, through_gateway):
    assert "only as an MCP task" in (await through_gateway("slow")).json()["error"]["message"]
    assert await scene.requests() == []


def test_a_reply_of_millions_of_tiny_values_is_refused_before_it_is_parsed():
    many = '{"jsonrpc": "2.0", "id": 1, "result": {"a": "\\"%s", "b": [%s0]}}'
    assert decode(many % ("," * MAX_VALUES, "")).result["b"] == [0]
    with pytest.raises(Unanswered, match="2,000,000 JSON values"):
        decode(many % ("", "0," * MAX_VALUES))


async def test_the_pages_of_a_list_of_tools_share_one_limit():
    async def read_page(cursor):
        return {"tools": [{"name": str(cursor), "title": "x" * 2**22}], "nextCursor": f"{cursor}+"}

    with pytest.raises(Unanswered, match="tools are over the limit of 16 MiB"):
        await list_tools(read_page)
