"""The Streamable HTTP transport to an MCP server.

It checks each reply before the SDK reads it, so that the SDK gets only JSON-RPC within the size
limit. Any other reply raises `Unanswered`.
"""

import asyncio
import json
import math
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from cachetools import TTLCache
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCError, JSONRPCMessage, JSONRPCResponse

from sayso.agents.mcp import wire
from sayso.agents.mcp.wire import MAX_MESSAGE_BYTES, NOT_JSON_RPC, TOO_LARGE, Streams, Unanswered
from sayso.core.base import JsonObject
from sayso.core.limits import read_within

_TICKET_SECONDS = 600
_PROBE = "server/discover"
_BODY_HEADERS = ("content-length", "content-encoding", "transfer-encoding")


@asynccontextmanager
async def http_streams(
    url: str, headers: Mapping[str, str], headers_option: str
) -> AsyncIterator[Streams]:
    """Connect to a server. `headers_option` names the option for errors about credentials."""
    heard, to_read = anyio.create_memory_object_stream[SessionMessage | Exception]()
    async with (
        _Client(headers, headers_option) as http,
        streamable_http_client(
            url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
        ) as (from_sdk, to_write),
    ):

        async def pass_on() -> None:
            with heard, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for item in from_sdk:
                    await heard.send(http.tickets.redeem(item))

        pump = asyncio.create_task(pass_on())
        try:
            with to_read:
                yield to_read, to_write
        finally:
            pump.cancel()


class _Tickets:
    """Carries parsed results past the SDK, whose parser rounds numbers and uses much memory.

    The SDK is given a small placeholder, the ticket, which `redeem` swaps for the real result.
    """

    def __init__(self) -> None:
        # Tickets expire, because a request that is cancelled just as its result arrives never
        # redeems its ticket.
        self._results: TTLCache[str, JsonObject] = TTLCache(math.inf, _TICKET_SECONDS)

    def text_for(self, message: JSONRPCMessage, text: str) -> str:
        if not isinstance(message, JSONRPCResponse):
            return text
        self._results[ticket := uuid.uuid4().hex] = message.result
        return json.dumps({"jsonrpc": "2.0", "id": message.id, "result": {"ticket": ticket}})

    def redeem(self, item: SessionMessage | Exception) -> SessionMessage | Exception:
        if isinstance(item, SessionMessage) and isinstance(item.message, JSONRPCResponse):
            result = item.message.result
            item.message.result = self._results.pop(str(result.get("ticket")), result)
        return item


class _Client(httpx2.AsyncClient):
    """The HTTP client that the SDK is given. It writes exact numbers, and checks every reply."""

    def __init__(self, headers: Mapping[str, str], headers_option: str) -> None:
        # No limit on read time or connections: a tool can be slow, and its caller sets the timeout.
        super().__init__(
            headers=headers,
            timeout=httpx2.Timeout(30, read=None),
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
        )
        self._headers_option = headers_option
        self.tickets = _Tickets()

    def build_request(self, *target: Any, **options: Any) -> httpx2.Request:
        if (message := options.pop("json", None)) is not None:
            options["content"] = wire.encode(message)
        return super().build_request(*target, **options)

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """Send an HTTP request. A bad reply raises `Unanswered`, here or as its body is read."""
        options["stream"] = True
        response = await super().send(request, **options)
        status = response.status_code
        if response.is_success and _media_type(response) == "text/event-stream":
            return _with_body(response, _Events(response, self.tickets))
        async with aclosing(response):
            if status in (401, 403):
                cause = (
                    f"it answered HTTP {status}; check the credentials in {self._headers_option}"
                )
                raise Unanswered(cause, unread=request.method == "POST")
            if status in (502, 503, 504):
                raise Unanswered(f"it answered HTTP {status}")
            body = await read_within(
                response.aiter_bytes(), MAX_MESSAGE_BYTES, Unanswered(TOO_LARGE)
            )
        sent = json.loads(request.content) if request.method == "POST" else {}
        if "id" in sent and "method" in sent and not _sdk_handles(response, sent):
            text = body.decode(errors="replace")
            answer = await asyncio.to_thread(_answer, response, text, sent["id"])
            body = self.tickets.text_for(answer, text).encode()
        return _with_body(response, httpx2.ByteStream(body))


def _sdk_handles(response: httpx2.Response, sent: JsonObject) -> bool:
    """Tell whether to pass a reply to the SDK unchecked, because the SDK handles it itself.

    That is so for a safe redirect, for the 404 of an ended session, and for any reply to the
    `server/discover` probe.
    """
    request, moved = response.request, response.next_request
    is_followed = moved and (moved.method, moved.url.netloc) == ("POST", request.url.netloc)
    is_downgrade = moved and (request.url.scheme, moved.url.scheme) == ("https", "http")
    session_ended = response.status_code == 404 and MCP_SESSION_ID in request.headers
    # An older server may refuse the probe in any form. The SDK then falls back to a handshake.
    return bool(is_followed and not is_downgrade) or session_ended or sent["method"] == _PROBE


def _answer(response: httpx2.Response, text: str, id: object) -> JSONRPCMessage:
    """Return the message if it answers the request with this id, and otherwise raise."""
    status = response.status_code
    fault = Unanswered(NOT_JSON_RPC if status == 200 else f"it answered HTTP {status}")
    if _media_type(response) != "application/json" or status == 202 or 300 <= status < 400:
        raise fault
    try:
        message = wire.decode(text)
    except Unanswered as cause:
        raise (cause if status == 200 else fault) from None
    if isinstance(message, JSONRPCResponse) and response.is_success and str(message.id) == str(id):
        return message
    # An error without an id means either that the server could not read the request, or that it
    # crashed (5xx). After a crash the tool may have run, so that error is not an answer.
    if isinstance(message, JSONRPCError) and (message.id == id or status < 500):
        return message
    raise fault


class _Events(httpx2.AsyncByteStream):
    """A stream of server-sent events, each checked before the SDK reads it."""

    def __init__(self, response: httpx2.Response, tickets: _Tickets) -> None:
        self._response, self._tickets = response, tickets

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for event in httpx2.EventSource(self._response, MAX_MESSAGE_BYTES):
                data = await self._checked(event.data) if event.event == "message" else ""
                fields = {"id": event.id, "retry": event.retry, "data": data.replace("\n", " ")}
                lines = (f"{name}: {value}\n" for name, value in fields.items() if value)
                yield f"{''.join(lines)}\n".encode()
        except httpx2.SSEError:
            raise Unanswered(TOO_LARGE) from None

    async def _checked(self, data: str) -> str:
        try:
            message = await asyncio.to_thread(wire.decode, data)
        except Unanswered:
            if data and self._response.request.method == "POST":
                raise
            return ""  # Skip an event with no data, or noise on the long-lived GET stream.
        return self._tickets.text_for(message, data)

    async def aclose(self) -> None:
        await self._response.aclose()


def _media_type(response: httpx2.Response) -> str:
    return response.headers.get("content-type", "").partition(";")[0].strip().lower()


def _with_body(response: httpx2.Response, body: httpx2.AsyncByteStream) -> httpx2.Response:
    headers = [pair for pair in response.headers.multi_items() if pair[0] not in _BODY_HEADERS]
    copy = httpx2.Response(
        response.status_code, headers=headers, stream=body, request=response.request
    )
    copy.next_request = response.next_request
    return copy
