"""The server that the API and the gateway share."""

import asyncio

import httpx2
from starlette.responses import PlainTextResponse

from sayso.runtime.http import server


async def test_a_request_that_outlasts_the_stop_gets_the_given_answer_and_no_500(monkeypatch):
    monkeypatch.setattr(server, "_GRACE_SECONDS", 0.1)
    arrived = asyncio.Event()

    async def hangs(scope, receive, send):
        arrived.set()
        await asyncio.Event().wait()

    async def release():
        pass

    with server.listen("127.0.0.1", 0, "The test") as listener:
        async with httpx2.AsyncClient(trust_env=False, verify=False) as client:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            async with server.serving(hangs, listener, release, PlainTextResponse("Stopping", 503)):
                asking = asyncio.create_task(client.get(url))
                await arrived.wait()
            response = await asking
    assert (response.status_code, response.text) == (503, "Stopping")
