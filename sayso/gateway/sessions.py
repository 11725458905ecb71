"""The HTTP gateway's MCP sessions, and the open HTTP responses that carry messages to them."""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

from mcp.types import LOG_LEVEL_META_KEY

from sayso.core.base import member_of
from sayso.core.errors import Unavailable
from sayso.gateway.endpoints import Endpoint
from sayso.gateway.gate import Gate
from sayso.gateway.messages import Message, is_request
from sayso.gateway.relay import Relay

MAX_SESSIONS = 64
_IDLE_SECONDS = 3600
_KEEP_ALIVE_SECONDS = 15
_BACKLOG = 100


class Stream:
    """The queue of messages for one open HTTP response.

    `request` is the JSON-RPC request that was POSTed, or None for a GET's event stream.
    """

    def __init__(self, request: Message | None = None) -> None:
        self.request = request
        self.answered = False
        self._queue: asyncio.Queue[Message | None] = asyncio.Queue()

    def send(self, message: Message) -> None:
        self.answered |= "method" not in message
        self._queue.put_nowait(message)

    def close(self) -> None:
        self.answered = True
        self._queue.put_nowait(None)

    async def messages(self) -> AsyncIterator[Message | None]:
        """Yield messages until the answer or the close. None means that a keep-alive is due."""
        while True:
            try:
                async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
                    message = await self._queue.get()
            except TimeoutError:
                yield None
                continue
            if message is None:
                return
            yield message
            if "method" not in message:
                return


class Session:
    """The session of one client that sent `initialize`. If `id` is None, of all stateless clients.

    Stateless clients share one connection to the server. If the server is a process, they therefore
    also share its log messages.
    """

    def __init__(self, id: str | None, endpoint: Endpoint, gate: Gate) -> None:
        self.id = id
        self.relay = Relay(endpoint, gate, self._unasked, shared=id is None)
        self.last_used = time.monotonic()
        self._streams: list[Stream] = []
        self._backlog: deque[Message] = deque(maxlen=_BACKLOG)

    @property
    def idle(self) -> bool:
        return not self._streams and not self.relay.busy

    @contextmanager
    def listening(self, stream: Stream) -> Iterator[None]:
        self._streams.append(stream)
        while self._backlog:
            stream.send(self._backlog.popleft())
        try:
            yield
        finally:
            self._streams.remove(stream)
            self.last_used = time.monotonic()

    async def close(self) -> None:
        for stream in self._streams:
            stream.close()
        await self.relay.close()

    def _unasked(self, message: Message) -> None:
        if self.id is None:
            # A log message names no request, so send it to every request that asked for logs.
            for stream in self._streams if message["method"] == "notifications/message" else ():
                params = member_of(stream.request or {}, "params")
                if LOG_LEVEL_META_KEY in member_of(params, "_meta"):
                    stream.send(message)
            return
        # A server's request or log message is probably about a call, so it goes on a POST's stream,
        # ahead of the answer. Notifications of changes go on the GET stream.
        about_a_call = is_request(message) or message["method"] == "notifications/message"
        usable = [stream for stream in self._streams if not stream.answered]
        fitting = [stream for stream in usable if bool(stream.request) == about_a_call]
        if usable:
            (fitting or usable)[-1].send(message)
        else:
            self._backlog.append(message)


class Sessions:
    """The open sessions. Each has its own connection, so each starts its own stdio server."""

    def __init__(self, endpoint: Endpoint, gate: Gate) -> None:
        self._endpoint, self._gate = endpoint, gate
        self.stateless = Session(None, endpoint, gate)
        self._by_id: dict[str | None, Session] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def get(self, id: str) -> Session | None:
        if session := self._by_id.get(id):
            session.last_used = time.monotonic()
        return session

    def open(self) -> Session:
        """Open a session. Many clients never end theirs, so idle ones are ended to make room."""
        for old in sorted(self._by_id.values(), key=lambda session: session.last_used):
            forgotten = time.monotonic() - old.last_used > _IDLE_SECONDS
            if old.idle and (forgotten or len(self._by_id) >= MAX_SESSIONS):
                self.end(old)
        if len(self._by_id) >= MAX_SESSIONS:
            raise Unavailable(f"The gateway has its limit of {MAX_SESSIONS} busy sessions.")
        session = Session(secrets.token_hex(16), self._endpoint, self._gate)
        self._by_id[session.id] = session
        return session

    def end(self, session: Session) -> None:
        self._by_id.pop(session.id, None)
        task = asyncio.create_task(session.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    async def close(self) -> None:
        for session in [self.stateless, *self._by_id.values()]:
            self.end(session)
        await asyncio.gather(*self._closing)
