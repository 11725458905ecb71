"""The server that the API and the gateway share."""

import asyncio
import socket
import time
from contextlib import asynccontextmanager

import httpx2
from starlette.responses import PlainTextResponse

from sayso.runtime.http import server

STOPPING = PlainTextResponse("Stopping", 503)


async def release():
    pass


async def test_a_request_that_outlasts_the_stop_gets_the_given_answer_and_no_500(monkeypatch):
    monkeypatch.setattr(server, "_GRACE_SECONDS", 0.1)
    arrived = asyncio.Event()

    async def hangs(scope, receive, send):
        arrived.set()
        await asyncio.Event().wait()

    with server.listen("127.0.0.1", 0, "The test") as listener:
        async with httpx2.AsyncClient(trust_env=False, verify=False) as client:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            async with server.serving(hangs, listener, release, STOPPING):
                asking = asyncio.create_task(client.get(url))
                await arrived.wait()
            response = await asking
    assert (response.status_code, response.text) == (503, "Stopping")


@asynccontextmanager
async def connected_at_the_stop():
    """Yield the task that stops a server, and a connection that uvicorn misses as it stops."""
    late = socket.socket()

    async def connect():
        # Blocking the loop past uvicorn's next tick makes it accept and stop in one round.
        late.connect(listener.getsockname())
        time.sleep(0.15)  # noqa: ASYNC251
        is_connected.set()

    async def serve():
        async with (
            server.serving(PlainTextResponse("Served"), listener, connect, STOPPING),
            httpx2.AsyncClient(trust_env=False, verify=False) as client,
        ):
            await client.get(f"http://127.0.0.1:{listener.getsockname()[1]}")  # It is up.

    async def get():
        """Return all that is sent, up to the end of the connection."""
        reader, writer = await asyncio.open_connection(sock=late)
        writer.write(b"GET / HTTP/1.1\r\nHost: sayso\r\n\r\n")
        try:
            return await asyncio.wait_for(reader.read(), 20)
        finally:
            writer.close()

    is_connected = asyncio.Event()
    with late, server.listen("127.0.0.1", 0, "The test") as listener:
        stopping = asyncio.create_task(serve())
        await is_connected.wait()
        yield stopping, get


async def test_a_connection_made_at_the_stop_ends_with_its_first_answer(monkeypatch):
    monkeypatch.setattr(server, "_GRACE_SECONDS", 60)
    async with connected_at_the_stop() as (stopping, get):
        assert (await get()).endswith(b"Served")
        await stopping


async def test_no_request_reaches_the_app_once_the_server_has_stopped(monkeypatch):
    monkeypatch.setattr(server, "_GRACE_SECONDS", 0.1)
    async with connected_at_the_stop() as (stopping, get):
        await stopping
        assert (await get()).endswith(b"Stopping")
