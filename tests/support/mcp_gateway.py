"""Gateways in this process, in front of one Sayso that a module's tests share."""

import asyncio
import json
import uuid
from contextlib import AsyncExitStack, asynccontextmanager

import httpx2
import mcp
import pytest

from sayso.client import Client
from sayso.gateway.endpoints import Address, Command
from sayso.gateway.gate import Gate, Options
from sayso.gateway.server import serving
from tests.support.mcp_servers import bare_server
from tests.support.stack import Stack, eventually

MODERN, LEGACY = "2026-07-28", "legacy"
both_generations = pytest.mark.parametrize("mode", [MODERN, LEGACY])

RULES = [
    {"tool": ["echo", "fail", "crash", "hang", "environment", "learn"], "effect": "allow"},
    {"tool": "purge", "effect": "deny", "reason": "Never in production"},
    {"name": "hasty", "tool": "pay", "server": "hasty", "effect": "ask", "timeout": "1s"},
]


@asynccontextmanager
async def running_sayso(temporal, folder, **config):
    stack = Stack(temporal, folder, [], config)
    try:
        await stack.start_api()
        await stack.start_worker()
        await stack.runtime.processes.refresh()
        yield stack
    finally:
        await stack.close()


class Scene:
    """One test's agent, whose name is its own, so that it sees only its own requests."""

    def __init__(self, stack, folder):
        self.stack = stack
        self.agent = f"agent-{uuid.uuid4().hex[:8]}"
        self.journal = folder / "journal.jsonl"
        self.journal.touch()
        self._gateway = AsyncExitStack()

    async def __aenter__(self):
        return self

    async def __aexit__(self, *exception):
        await self.stop()

    async def start(self, upstream=None, *, server="bare", token=None, sayso=None, **options):
        """`upstream` is a URL or a command, by default the bare server. Returns the URL."""
        upstream = upstream or bare_server(self.journal)
        endpoint = Address(upstream) if isinstance(upstream, str) else Command(upstream)
        client = Client(self.stack.url, sayso or await self.stack.token("backend"))
        await self._gateway.enter_async_context(client)
        gate = self._gate = Gate(client, Options(self.agent, server, **options))
        self._gateway.push_async_callback(gate.flush)
        opened = serving(endpoint, gate, "127.0.0.1", 0, token)
        self.url = await self._gateway.enter_async_context(opened)
        self.http = await self._gateway.enter_async_context(
            httpx2.AsyncClient(timeout=60, verify=False, trust_env=False)
        )
        return self.url

    async def stop(self):
        await self._gateway.aclose()

    async def holds_nothing(self):
        """Wait until the gateway has seen that its callers have gone."""
        await eventually(lambda: not self._gate._lines)

    def client(self, mode=MODERN, **options):
        return mcp.Client(self.url, mode=mode, **options)

    async def handshake(self):
        """Open a session by hand. Returns the headers for its requests."""
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {}}
        response = await self.http.post(self.url, json=rpc("initialize", **hello))
        return {"mcp-session-id": response.headers["mcp-session-id"]}

    # What the bare server got.

    def received(self, method=None):
        messages = map(json.loads, self.journal.read_text().splitlines())
        return [message for message in messages if method in (None, message.get("method"))]

    def forwarded(self):
        calls = [message["params"] for message in self.received("tools/call")]
        return [(call["name"], call["arguments"]) for call in calls]

    # What Sayso knows.

    async def requests(self, **query):
        return (await self.stack.read("/v1/requests", agent=self.agent, **query))["items"]

    async def pending(self):
        [request] = await eventually(lambda: self.requests(status="pending", wait=1))
        return request

    async def approve(self, **body):
        request = await self.pending()
        response = await self.stack.approve(request, **body)
        assert response.status_code in (200, 202), response.text
        return request

    async def reject(self, reason="Too much"):
        request = await self.pending()
        response = await self.stack.reject(request, reason=reason)
        assert response.status_code in (200, 202), response.text
        return request

    async def timeline(self, request):
        page = await self.stack.read(f"/v1/requests/{request['id']}/events")
        return "\n".join(f"{event['kind']}: {json.dumps(event)}" for event in page["items"])

    async def recorded(self, request, text):
        """Wait until the request's timeline holds `text`."""

        async def found():
            return text in await self.timeline(request)

        await eventually(found)


def rpc(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


async def held(client, name, arguments):
    """Start a call, and return its task once the gateway says that it waits for a person."""
    waiting = asyncio.Event()

    async def progress(*_):
        waiting.set()

    task = asyncio.create_task(client.call_tool(name, arguments, progress_callback=progress))
    await eventually(lambda: waiting.is_set() or task.done())
    assert not task.done(), task.result()
    return task


async def error_of(call):
    with pytest.raises(mcp.MCPError) as caught:
        await call
    return caught.value.error


def text_of(result):
    return "\n".join(block.text for block in result.content)
