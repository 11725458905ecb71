"""The gateway's Streamable HTTP endpoint, which serves both generations of MCP on one path.

It replaces the SDK's transport, which does not report a dropped connection in the older generation.
The gateway must not forward a call whose client has gone.
"""

import asyncio
import hmac
from collections.abc import AsyncIterator
from contextlib import nullcontext

from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER, check_accept_headers
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from mcp.shared import inbound
from mcp.types import HEADER_MISMATCH, INVALID_PARAMS, INVALID_REQUEST
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from sayso.agents.mcp.wire import MAX_MESSAGE_BYTES
from sayso.core.base import member_of
from sayso.core.errors import Unavailable
from sayso.gateway.caller import Caller
from sayso.gateway.messages import (
    Message,
    RpcError,
    decode,
    encode,
    is_modern,
    is_request,
    too_large,
)
from sayso.gateway.sessions import Session, Sessions, Stream
from sayso.runtime.http.disconnects import disconnected

PATH = "/mcp"


class _Refused(Exception):
    def __init__(self, status: int, fault: RpcError | str, **headers: str) -> None:
        error = RpcError(INVALID_REQUEST, fault) if isinstance(fault, str) else fault
        self.response = _json(error.reply, status, headers)


class App:
    """The gateway's ASGI application.

    `loopback` is the bound address as written in a URL, or None if that is not a loopback address.
    Beyond loopback any `Host` is accepted. Event streams cannot be resumed.
    """

    def __init__(self, sessions: Sessions, token: str | None, loopback: str | None) -> None:
        self._sessions = sessions
        self._token = token
        names = {"localhost", "127.0.0.1", "[::1]", loopback or "localhost"}
        hosts = [host for name in names for host in (name, f"{name}:*")]
        self._security = TransportSecurityMiddleware(
            TransportSecuritySettings(
                allowed_hosts=hosts,
                allowed_origins=[f"http://{host}" for host in hosts],
                # Off loopback we cannot know the gateway's host names, so `Host` is not checked. A
                # token is required there, which protects against DNS rebinding.
                validate_host=loopback is not None,
            )
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            await self._admit(request)
            if request.method == "POST":
                await self._post(request, send)
            elif request.method == "GET":
                await self._get(request, send)
            else:
                self._sessions.end(self._session(request))
                await Response(status_code=204)(scope, receive, send)
        except _Refused as refused:
            await refused.response(scope, receive, send)
        except ClientDisconnect:
            return

    async def _admit(self, request: Request) -> None:
        if foreign := await self._security.validate_request(request):
            fault = f"{bytes(foreign.body).decode()}: the gateway takes only loopback names there."
            raise _Refused(foreign.status_code, fault)
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if self._token and not (
            scheme.lower() == "bearer"
            and hmac.compare_digest(given.strip().encode("latin-1"), self._token.encode())
        ):
            fault = "Send the gateway's SAYSO_GATEWAY_TOKEN as `Authorization: Bearer TOKEN`."
            raise _Refused(401, fault, **{"www-authenticate": "Bearer"})
        if request.scope["path"].rstrip("/") != PATH:
            raise _Refused(404, f"There is nothing here. The MCP endpoint is {PATH}.")
        has_session = MCP_SESSION_ID_HEADER in request.headers
        in_session = has_session and request.method in ("GET", "DELETE")
        if request.method != "POST" and not in_session:
            raise _Refused(405, "Use POST. GET and DELETE need a session.", allow="POST")

    def _session(self, request: Request, message: Message | None = None) -> Session:
        id = request.headers.get(MCP_SESSION_ID_HEADER)
        if session := self._sessions.get(id or ""):
            return session
        fault = "The session has ended." if id else "The request has no Mcp-Session-Id."
        error = RpcError(INVALID_REQUEST, f"{fault} Send `initialize`.", id=_id(message))
        raise _Refused(404 if id else 400, error)

    def _route(self, request: Request, message: Message) -> Session:
        if message.get("method") == "initialize" and is_request(message):
            try:
                return self._sessions.open()
            except Unavailable as full:
                raise _Refused(503, str(full)) from None
        version = request.headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER)
        handshake = version is None or version in HANDSHAKE_PROTOCOL_VERSIONS
        if handshake and not is_modern(member_of(message, "params")):
            return self._session(request, message)
        if is_request(message):
            if twice := inbound.find_duplicated_routing_header(request.headers.items()):
                fault = f"The header {twice} appears twice."
                raise _Refused(400, RpcError(HEADER_MISMATCH, fault, id=message["id"]))
            found = inbound.classify_inbound_request(message, headers=request.headers)
            if isinstance(found, inbound.InboundLadderRejection):
                error = RpcError(found.code, found.message, found.data, id=message["id"])
                raise _Refused(400, error)
        return self._sessions.stateless

    async def _get(self, request: Request, send: Send) -> None:
        session, stream = self._session(request), Stream()
        watcher = asyncio.create_task(disconnected(request))
        watcher.add_done_callback(lambda _: stream.close())
        try:
            with session.listening(stream):
                await _events(send, {}, None, stream.messages())
        finally:
            watcher.cancel()

    async def _post(self, request: Request, send: Send) -> None:
        message = await _read(request)
        session = self._route(request, message)
        if not is_request(message):
            session.relay.tell(message)
            await Response(status_code=202)(request.scope, request.receive, send)
            return
        stateless, stream = session.id is None, Stream(message)
        caller = Caller(message, stream.send, request.headers if stateless else None)
        task = session.relay.request(caller)
        task.add_done_callback(lambda _: stream.close())

        def left(_: object) -> None:
            # In the older generation, a dropped connection does not cancel a forwarded request.
            if stateless or not caller.forwarded:
                task.cancel()
            stream.close()

        watcher = asyncio.create_task(disconnected(request))
        watcher.add_done_callback(left)
        try:
            await self._respond(request, send, session, stream)
        finally:
            watcher.cancel()

    async def _respond(
        self, request: Request, send: Send, session: Session, stream: Stream
    ) -> None:
        """Reply with plain JSON if the first message is the answer, or else an event stream."""
        _, takes_events = check_accept_headers(request)
        headers = {MCP_SESSION_ID_HEADER: session.id} if session.id else {}
        with session.listening(stream) if takes_events else nullcontext():
            messages = stream.messages()
            first = await anext(messages, None)
            while not takes_events and (first is None or "method" in first):
                first = await anext(messages, {})
            if not first or "method" in first:
                await _events(send, headers, first, messages)
                return
        code, status = member_of(first, "error").get("code", 0), 200
        if code and (stream.request or {}).get("method") == "initialize":
            self._sessions.end(session)
            headers = {}
        elif session.id is None and code != INVALID_PARAMS:
            status = inbound.ERROR_CODE_HTTP_STATUS.get(code, 200)
        await _json(first, status, headers)(request.scope, request.receive, send)


async def _read(request: Request) -> Message:
    # A page on another site can send other content types without a CORS preflight.
    if not request.headers.get("content-type", "").lower().startswith("application/json"):
        raise _Refused(415, "The Content-Type must be application/json.")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_MESSAGE_BYTES:
            raise _Refused(413, too_large(bytes(body[:512]), b""))
    try:
        return decode(bytes(body))
    except RpcError as error:
        raise _Refused(400, error) from None


async def _events(
    send: Send, headers: dict[str, str], first: Message | None, rest: AsyncIterator[Message | None]
) -> None:
    uncached = {"cache-control": "no-cache, no-transform", "x-accel-buffering": "no"}
    headers = {**headers, **uncached, "content-type": "text/event-stream"}

    def event(message: Message | None) -> bytes:
        data = encode(message).decode() if message else None
        return format_sse_event(event="message", data_str=data) if data else KEEPALIVE_COMMENT

    async def body() -> AsyncIterator[bytes]:
        yield event(first)
        async for message in rest:
            yield event(message)

    # Call `stream_response` directly. Run as an ASGI app, the response would itself read the
    # client's disconnect message, and our `disconnected` watcher would never see it.
    await StreamingResponse(body(), 200, headers).stream_response(send)


def _json(message: Message, status: int, headers: dict[str, str]) -> Response:
    return Response(encode(message), status, headers, media_type="application/json")


def _id(message: Message | None) -> int | str | None:
    return message["id"] if message and is_request(message) else None
