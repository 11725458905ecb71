"""Bad input over HTTP, who may reach the gateway, and the short form of the config."""

import json

from tests.support.mcp_gateway import Scene, error_of, held, rpc, text_of
from tests.support.model_servers import Loopback, Reply
from tests.support.stack import eventually


async def test_bad_calls_get_the_proper_error_and_nobody_is_asked(scene):
    deep = json.loads('{"a":' * 70 + "1" + "}" * 70)
    await scene.start()
    async with scene.client() as client:
        unknown = await error_of(client.call_tool("Pay", {}))
        huge = await error_of(client.call_tool("pay", {"to": "x" * 2**20}))
        nested = await error_of(client.call_tool("pay", deep))
        unfit = await client.call_tool("pay", {"amount": "lots"})
        assert await scene.requests() == []
        await client.call_tool("echo", {})

    assert (unknown.code, unknown.message) == (-32602, "Unknown tool 'Pay'. Did you mean 'pay'?")
    assert (huge.code, nested.code) == (-32602, -32602)
    assert "limit of 1 MiB" in huge.message
    assert "limit of 64" in nested.message
    assert unfit.is_error
    assert "amount: 'lots' is not of type 'integer'. Nothing was run." in text_of(unfit)
    assert scene.forwarded() == [("echo", {})]


async def test_no_framing_carries_a_call_past_the_gate(scene):
    await scene.start()
    headers = await scene.handshake() | {"content-type": "application/json"}
    purge = rpc("tools/call", name="purge")
    bodies = [
        json.dumps([purge]),
        json.dumps({key: value for key, value in purge.items() if key != "id"}),
        json.dumps(purge)[:-1] + ', "method": "ping"}',
        json.dumps(rpc("ping")) + "\n" + json.dumps(purge),
        json.dumps(rpc("tools/call", name="purge", arguments={"x": "x" * 2**24})),
    ]
    answers = [await scene.http.post(scene.url, content=body, headers=headers) for body in bodies]
    assert [answer.status_code for answer in answers] == [400, 400, 400, 400, 413]
    assert answers[-1].json()["id"] == 1

    disguised = await scene.http.post(scene.url, json=purge | {"result": {}}, headers=headers)
    assert disguised.json()["error"]["code"] == -32005
    extras = rpc("tools/call", name="echo", Name="purge", requestState="x", inputResponses={})
    await scene.http.post(scene.url, json=extras, headers=headers)
    assert [call["params"] for call in scene.received("tools/call")] == [
        {"name": "echo", "arguments": {}}
    ]
    assert "purge" not in scene.journal.read_text()


async def test_stateless_headers_must_agree_with_the_body(scene):
    await scene.start()
    envelope = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": "echo"}
    call = rpc("tools/call", name="fail", _meta=envelope)
    response = await scene.http.post(scene.url, json=call, headers=headers)
    assert (response.status_code, response.json()["error"]["code"]) == (400, -32020)
    assert scene.received() == []


async def test_web_pages_and_strangers_are_kept_out(scene):
    await scene.start(token="open-sesame")
    hello = rpc("initialize", protocolVersion="2025-11-25")

    async def status(path="", body=hello, **headers):
        headers = {"authorization": "Bearer open-sesame"} | headers
        return (await scene.http.post(scene.url + path, json=body, headers=headers)).status_code

    assert await status(authorization="") == 401
    assert await status(authorization="Bearer open-barley") == 401
    assert await status(origin="https://pages.example") == 403
    assert await status(origin="null") == 403
    assert await status(host="pages.example") == 421
    assert await status(**{"content-type": "text/plain"}) == 415
    assert await status("/else") == 404
    assert await status(body=rpc("ping")) == 400
    assert scene.received() == []
    assert await status(origin="http://localhost:6274") == 200


async def test_the_short_form_asks_for_its_tools_and_its_webhook_decides(sayso, tmp_path):
    with Loopback(lambda received: Reply()) as hook:
        hitl = {
            "enabled": True,
            "destructive_tools": ["pay"],
            "approval_mode": "webhook",
            "webhook_url": hook.url,
            "timeout_seconds": 600,
        }
        async with Scene(await sayso(filters={"hitl": hitl}), tmp_path) as scene:
            await scene.start()

            async def decide(amount, **verdict):
                def posts():
                    bodies = [post.body for post in hook.received]
                    return [body for body in bodies if body["arguments"] == {"amount": amount}]

                asked = (await eventually(posts))[0]
                assert (asked["tool_name"], asked["timeout_seconds"]) == ("pay", 600)
                response = await scene.http.post(asked["callback_url"], json=verdict)
                assert response.is_success, response.text

            async with scene.client() as client:
                await client.call_tool("purge", {})
                small = await held(client, "pay", {"amount": 1})
                large = await held(client, "pay", {"amount": 9000})
                await decide(1, approved=True)
                await decide(9000, approved=False, reason="Too much")
                assert not (await small).is_error
                assert "Too much" in (await error_of(large)).message
    assert scene.forwarded() == [("purge", {}), ("pay", {"amount": 1})]
