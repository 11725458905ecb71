"""`Link`: one connection to the upstream MCP server, from its start until it breaks."""

import asyncio
import itertools
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx2
from mcp import SessionNotFoundError
from mcp.shared import inbound
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp.types import (
    PROTOCOL_VERSION_META_KEY,
    JSONRPCError,
    JSONRPCResponse,
    jsonrpc_message_adapter,
)

from sayso.agents.mcp.wire import Unanswered
from sayso.core.base import JsonObject, member_of
from sayso.gateway.caller import Caller
from sayso.gateway.endpoints import Endpoint
from sayso.gateway.messages import (
    CANCELLED,
    PROGRESS,
    Id,
    Message,
    Send,
    is_id,
    is_modern,
    is_request,
    notification,
    with_meta,
)

log = logging.getLogger(__name__)

_RESUME_SECONDS = 30


class Down(Exception):
    """The server gave no answer. `sent` says whether it may have got the request."""

    def __init__(self, cause: str, *, sent: bool = False) -> None:
        super().__init__(cause)
        self.sent = sent


@dataclass
class _Open:
    """A request that the server has yet to answer."""

    params: JsonObject
    caller: Caller | None
    answer: "asyncio.Future[Message | Down]" = field(default_factory=asyncio.Future)
    sent: bool = False


class Link:
    """One connection to the server.

    The gateway's own requests and those of several clients share it, so each request is sent with a
    new JSON-RPC id.

    `resume` has the messages that restore an earlier connection's session, and they are sent first.
    `unasked` receives the server's messages that belong to no request.
    """

    def __init__(self, endpoint: Endpoint, resume: Sequence[Message], unasked: Send) -> None:
        self.alive = True
        self._unasked = unasked
        self._ids = itertools.count(1)
        self._open: dict[Id, _Open] = {}
        self._asked: set[Id] = set()
        self._outbox: asyncio.Queue[tuple[Message, Mapping[str, str]]] = asyncio.Queue()
        self._version: str | None = None
        self._ended = asyncio.Event()
        self.task = asyncio.create_task(self._run(endpoint, resume))

    async def request(
        self, message: Message, caller: Caller | None, headers: Mapping[str, str]
    ) -> Message:
        """Send a request and await its answer. Cancelling this cancels it at the server."""
        id, message = self._enter(message, caller)
        waiting = self._open[id]
        self._outbox.put_nowait((message, headers))
        try:
            answer = await waiting.answer
        except asyncio.CancelledError:
            if waiting.sent and message["method"] != "initialize":
                self.tell(notification(CANCELLED, {"requestId": id}))
            raise
        finally:
            del self._open[id]
        if isinstance(answer, Down):
            raise answer
        return answer

    def tell(self, message: Message) -> None:
        """Send a notification, or the client's answer to something that the server asked."""
        if "method" not in message:
            if message.get("id") not in self._asked:
                return
            self._asked.remove(message["id"])
        self._outbox.put_nowait((message, {}))

    def end(self, cause: str) -> None:
        self.alive = False
        self._ended.set()
        for waiting in self._open.values():
            _settle(waiting, Down(cause, sent=waiting.sent))

    def _enter(self, message: Message, caller: Caller | None) -> tuple[int, Message]:
        id, params = next(self._ids), member_of(message, "params")
        self._open[id] = _Open(params, caller)
        if is_modern(params) and "progressToken" in params["_meta"]:
            # Two stateless clients may choose the same progress token, so send our id as the token.
            message = {**message, "params": with_meta(params, "progressToken", id)}
        return id, {**message, "jsonrpc": "2.0", "id": id}

    async def _run(self, endpoint: Endpoint, resume: Sequence[Message]) -> None:
        try:
            async with endpoint.open() as (read, write):
                work = self._read(read), self._write(write, resume)
                pumps = [asyncio.create_task(each) for each in work]
                for pump in pumps:
                    pump.add_done_callback(self._pump_stopped)
                try:
                    await self._ended.wait()
                finally:
                    for pump in pumps:
                        pump.cancel()
        except Exception as error:
            self.end(f"it could not be started ({getattr(error, 'strerror', None) or error})")
        finally:
            self.end("the connection was closed")

    def _pump_stopped(self, pump: "asyncio.Task[None]") -> None:
        error = None if pump.cancelled() else pump.exception()
        if self.alive:
            cause = str(error) if isinstance(error, Down) else "it exited or closed the connection"
            log.warning("Lost the MCP server: %s. The next request tries again.", cause)
            self.end(cause)

    async def _write(self, stream: Any, resume: Sequence[Message]) -> None:
        for earlier in resume:
            await self._say_again(stream, earlier)
        while True:
            message, headers = await self._outbox.get()
            if is_request(message):
                waiting = self._open.get(message["id"])
                if waiting is None or waiting.answer.done():
                    continue  # Its caller left while the server was starting.
                waiting.sent = True
            await stream.send(self._framed(message, headers))

    async def _say_again(self, stream: Any, message: Message) -> None:
        if not is_request(message):
            await stream.send(self._framed(message, {}))
            return
        id, message = self._enter(message, None)
        await stream.send(self._framed(message, {}))
        await asyncio.wait([self._open[id].answer], timeout=_RESUME_SECONDS)
        future = self._open.pop(id).answer
        answer = future.result() if future.done() else Down("it did not answer in time")
        if isinstance(answer, Down):
            raise answer
        if message["method"] == "initialize" and "error" in answer:
            raise Down(f"it refused a new session ({answer['error']['message']})")

    def _framed(self, message: Message, extra: Mapping[str, str]) -> SessionMessage:
        """Wrap a message for the SDK's transport, with the HTTP headers that MCP requires.

        The headers are derived from the outgoing message, not copied from the client, so they agree
        with any edit.
        """
        params, headers = member_of(message, "params"), dict(extra)
        if is_modern(params):
            method, version = message["method"], str(params["_meta"][PROTOCOL_VERSION_META_KEY])
            headers[inbound.MCP_PROTOCOL_VERSION_HEADER] = inbound.encode_header_value(version)
            headers[inbound.MCP_METHOD_HEADER] = inbound.encode_header_value(method)
            name = params.get(inbound.NAME_BEARING_METHODS.get(method, "taskId"))
            if isinstance(name, str):
                headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
        elif self._version and message.get("method") != "initialize":
            headers[inbound.MCP_PROTOCOL_VERSION_HEADER] = self._version
        typed = jsonrpc_message_adapter.validate_python(message)
        return SessionMessage(typed, ClientMessageMetadata(headers=headers))

    async def _read(self, stream: Any) -> None:
        async for item in stream:
            if isinstance(item, Exception):
                continue  # Not a message, such as a stray print. The SDK has logged it.
            answer = item.message
            if isinstance(answer, JSONRPCError) and isinstance(answer.error.data, Unanswered):
                if waiting := self._open.get(answer.id or ""):
                    _settle(waiting, Down(answer.error.message, sent=True))
                continue
            message = answer.model_dump(by_alias=True, exclude_unset=True, exclude={"result"})
            if isinstance(answer, JSONRPCResponse):
                message["result"] = answer.result  # It may be large, so it is not copied.
            if "method" not in message:
                self._answered(message, item.metadata)
            elif "id" in message:
                self._asked.add(message["id"])
                self._unasked(message)
            else:
                self._notified(message)

    def _answered(self, message: Message, metadata: object) -> None:
        # When no answer can come, the SDK's transport makes up an error and marks it in `metadata`.
        transport_error = getattr(metadata, "error_type", None)
        if transport_error is SessionNotFoundError:
            raise Down("it has forgotten the session")
        waiting = self._open.get(message["id"])
        if waiting is None:
            return
        if transport_error is not None:
            _settle(waiting, _down(getattr(metadata, "cause", None), message["error"]["message"]))
            return
        result = member_of(message, "result")
        if "protocolVersion" in waiting.params and "protocolVersion" in result:
            self._version = str(result["protocolVersion"])
        if waiting.caller and SUBSCRIPTION_ID_META_KEY in member_of(result, "_meta"):
            theirs = waiting.caller.request["id"]
            message["result"] = with_meta(result, SUBSCRIPTION_ID_META_KEY, theirs)
        _settle(waiting, message)

    def _notified(self, message: Message) -> None:
        params = member_of(message, "params")
        if SUBSCRIPTION_ID_META_KEY in member_of(params, "_meta"):
            if caller := self._caller(params["_meta"][SUBSCRIPTION_ID_META_KEY]):
                params = with_meta(params, SUBSCRIPTION_ID_META_KEY, caller.request["id"])
                caller.pass_on({**message, "params": params})
        elif message["method"] == PROGRESS and (caller := self._progressing(params)):
            token = caller.params["_meta"]["progressToken"]
            caller.pass_on({**message, "params": {**params, "progressToken": token}})
        elif message["method"] == CANCELLED and self._version is None:
            # A stateless server sends no requests to cancel, so this can only end a subscription.
            if self._caller(params.get("requestId")):
                _settle(self._open[params["requestId"]], Down("it ended the request", sent=True))
        elif message["method"] != PROGRESS or self._version is not None:
            self._unasked(message)

    def _caller(self, id: Any) -> Caller | None:
        return self._open[id].caller if is_id(id) and id in self._open else None

    def _progressing(self, params: JsonObject) -> Caller | None:
        for id, waiting in self._open.items():
            token = member_of(waiting.params, "_meta").get("progressToken")
            sent_as = id if is_modern(waiting.params) else token
            if token is not None and sent_as == params.get("progressToken"):
                return waiting.caller
        return None


def _down(cause: Exception | None, text: str) -> Down:
    if isinstance(cause, Unanswered):
        return Down(str(cause), sent=not cause.unread)
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
        # A failed GET was resuming the answer's stream, so the server already has the request.
        was_resuming = cause.request.method == "GET"
        return Down(f"connecting failed ({str(cause) or 'it timed out'})", sent=was_resuming)
    return Down(text, sent=True)


def _settle(waiting: _Open, answer: Message | Down) -> None:
    with suppress(asyncio.InvalidStateError):
        waiting.answer.set_result(answer)
