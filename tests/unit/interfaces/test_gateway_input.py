"""What the gateway makes of a client's bytes, a tool's schema and a server's command."""

import json
import sys

import pytest

from sayso.core.calls.mcp_tools import ListedTool
from sayso.gateway import ask_human
from sayso.gateway.endpoints import Address, Command
from sayso.gateway.messages import RpcError, decode, too_large

CALL = '"method":"tools/call","params":{"name":"pay","arguments":%s}'


def request(members, id="7"):
    return f'{{"jsonrpc":"2.0","id":{id},{members}}}'.encode()


@pytest.mark.parametrize(
    ("raw", "code", "id", "says"),
    [
        (b"hello", -32700, None, "is not valid JSON"),
        (b"\xff\xfe", -32700, None, "is not UTF-8"),
        (request(CALL % "{}")[:-1], -32700, 7, "is not valid JSON"),
        (request(CALL % "{}") * 2, -32700, 7, "is not valid JSON"),
        (request(CALL % ("[" * 50_000)), -32700, 7, "nesting is deeper"),
        (b"[%s]" % request(CALL % "{}"), -32600, None, "no batches"),
        (b"7", -32600, None, "one JSON object"),
        (b'{"id":7,"method":"ping"}', -32600, 7, "jsonrpc"),
        (request('"params":{}'), -32600, 7, "needs a method"),
        (request('"result":1'), -32600, None, "needs a method"),
        (request('"error":{"code":"x"}'), -32600, None, "integer code"),
        (request('"method":["tools/call"]'), -32600, 7, "printable text"),
        (request('"method":"tools/call\\u0000"'), -32600, 7, "printable text"),
        (request('"method":"Tools/Call "'), -32600, 7, "misspelt"),
        (request('"method":"tools/call","params":["pay"]'), -32600, 7, "must be an object"),
        (request(CALL % "{}", id="null"), -32600, None, "string or an integer"),
        (request(CALL % "{}", id="true"), -32600, None, "string or an integer"),
        (b'{"jsonrpc":"2.0",%s}' % (CALL % "{}").encode(), -32600, None, "needs an id"),
        (request(CALL % "{}" + ',"method":"ping"'), -32600, 7, "the key 'method' twice"),
        (request(CALL % '{"to":"a","\\u0074o":"b"}'), -32600, 7, "the key 'to' twice"),
        (request(CALL % '{"amount":NaN}'), -32602, 7, "not a finite number"),
        (request(CALL % '{"amount":1e999}'), -32602, 7, "not a finite number"),
        (request(CALL % '{"to":"\\ud800"}'), -32602, 7, "lone surrogate"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_malformed_message_gets_the_proper_error(raw, code, id, says):
    with pytest.raises(RpcError, match=says) as caught:
        decode(raw)
    assert (caught.value.reply["error"]["code"], caught.value.reply["id"]) == (code, id)


def test_members_that_json_rpc_does_not_define_are_dropped():
    sly = request('"method":"ping","Method":"tools/call","PARAMS":{"name":"pay"}')
    assert decode(sly) == {"jsonrpc": "2.0", "id": 7, "method": "ping"}


def test_an_escaped_method_is_still_a_call():
    assert decode(request('"method":"tools\\/\\u0063all"'))["method"] == "tools/call"


@pytest.mark.parametrize(
    ("order", "id"),
    [
        (["jsonrpc", "id", "method", "params"], "a-1"),
        (["method", "params", "jsonrpc", "id"], "a-1"),
        (["jsonrpc", "method", "params"], None),
        (["jsonrpc", "id", "params"], None),
    ],
)
def test_an_oversized_request_is_answered_by_its_own_id_and_no_other(order, id):
    members = {"jsonrpc": "2.0", "id": "a-1", "method": "tools/call", "params": {"x": 0, "id": 9}}
    raw = json.dumps({key: members[key] for key in order}).encode()
    assert too_large(raw, raw).id == id


def tool(**properties):
    return ListedTool({"name": "pay", "inputSchema": {"type": "object", "properties": properties}})


@pytest.mark.parametrize(
    ("schema", "value", "says"),
    [
        ({"type": "integer"}, "500", "to: '500' is not of type 'integer'"),
        ({"pattern": "^a"}, "b", "does not match"),
        ({"maxLength": 3}, "x" * 9000, "is too long"),
        ({"$ref": "#/properties/other"}, 1, "not of type 'string'"),
        ({"anyOf": [{"minimum": 5}, {"type": "null"}]}, 1, "less than the minimum of 5"),
        ({"enum": list(range(9000))}, -1, "-1 is not one of [0, 1, "),
    ],
    ids=lambda value: str(value)[:24],
)
def test_arguments_that_do_not_fit_are_explained_briefly(schema, value, says):
    fault = tool(to=schema, other={"type": "string"}).fault({"to": value})
    assert says in fault
    assert len(fault) < 500


def test_a_schema_cannot_make_the_gateway_fetch_anything(tmp_path):
    (tmp_path / "anything.json").write_text('{"type": "string"}')
    refers = tool(to={"$ref": (tmp_path / "anything.json").as_uri()})
    assert refers.fault({"to": 1}) is None


def test_a_pattern_is_matched_in_linear_time_or_left_to_the_server():
    assert tool(to={"pattern": r"^\p{L}+$"}).fault({"to": "Zoë"}) is None
    assert "does not match" in tool(to={"pattern": "^(a+)+$"}).fault({"to": "a" * 200 + "!"})
    assert tool(to={"pattern": "^(?=b)"}).fault({"to": "a"}) is None


def test_a_fault_does_not_quote_a_secret():
    assert "hunter22" not in tool(password={"maxLength": 3}).fault({"password": "hunter22"})


def test_an_argument_in_another_case_cannot_slip_past_a_rule():
    assert "Did you mean 'to'?" in tool(to={}).fault({"to": "cy", "TO": "eve"})
    behind_a_ref = {"$ref": "#/$defs/Pay", "$defs": {"Pay": {"properties": {"to": {}}}}}
    assert "Did you mean" in ListedTool({"name": "pay", "inputSchema": behind_a_ref}).fault(
        {"TO": "eve"}
    )


def test_a_server_without_tools_still_offers_ask_human():
    hello = ask_human.offered({"method": "initialize"}, {"result": {"capabilities": {}}})
    listed = ask_human.offered({"method": "tools/list"}, {"error": {"code": -32601}})
    assert hello["result"]["capabilities"] == {"tools": {}}
    assert [tool["name"] for tool in listed["result"]["tools"]] == ["ask_human"]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("uvx mcp-server-git==1.2 --repository .", "mcp-server-git"),
        ("npx -y @modelcontextprotocol/server-filesystem@2026.8.31 /srv", "server-filesystem"),
        (f"{sys.executable} -m mcp_server_git", "mcp_server_git"),
        ("uv run --with httpx tools/weather.py", "weather"),
        ("docker run -i --rm -e KEY -e TOKEN=abc example.org/acme/desk:2", "desk"),
        ("node /opt/weather/dist/index.js", "weather"),
        ("/opt/bin/desk-mcp --token abc", "desk-mcp"),
    ],
)
def test_a_server_is_named_after_what_its_command_runs(command, name, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda program: program)
    assert Command(command.split()).name == name


def test_a_name_from_a_url_holds_no_credential():
    assert Address("https://ana:secret@mcp.example.com/s/key?token=x").name == "mcp.example.com"
