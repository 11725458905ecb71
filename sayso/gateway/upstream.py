"""`Upstream`: the MCP server as one client sees it, reconnected after each crash."""

import asyncio
from collections.abc import Mapping

from sayso.core.base import member_of
from sayso.gateway.caller import Caller
from sayso.gateway.endpoints import Endpoint
from sayso.gateway.link import Down, Link
from sayso.gateway.messages import Message, Send

_SESSION_STATE = ("initialize", "logging/setLevel", "resources/subscribe")


class Upstream:
    """Connects on first use, and after a failure restores the session. It never repeats a call."""

    def __init__(self, endpoint: Endpoint, unasked: Send) -> None:
        self._endpoint = endpoint
        self._unasked = unasked
        self._link: Link | None = None
        self._running: set[asyncio.Task[None]] = set()
        self._session: dict[tuple[str, str], Message] = {}
        self._closed = False

    @property
    def connection(self) -> object | None:
        """An opaque object for the present connection, or None while the server is down.

        Compare it by identity: a different object means that the server may have restarted.
        """
        return self._link if self._link and self._link.alive else None

    async def request(
        self,
        message: Message,
        caller: Caller | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Message:
        """Return the server's answer, or raise `Down` if there will be none."""
        method, uri = message["method"], str(member_of(message, "params").get("uri"))
        if method == "initialize":
            self._session.clear()
        answer = await self._connected().request(message, caller, headers or {})
        if "result" in answer and method in _SESSION_STATE:
            self._session[method, uri] = message
        elif "result" in answer and method == "resources/unsubscribe":
            self._session.pop(("resources/subscribe", uri), None)
        return answer

    def tell(self, message: Message) -> None:
        if self._link and self._link.alive:
            self._link.tell(message)

    async def close(self) -> None:
        self._closed = True
        if self._link:
            self._link.end("the gateway is stopping")
        if self._running:
            # Long enough to stop a child process. A silent HTTP server could take for ever.
            _, late = await asyncio.wait(self._running, timeout=8)
            for task in late:
                task.cancel()

    def _connected(self) -> Link:
        if self._closed:
            raise Down("the gateway is stopping")
        if self._link is None or not self._link.alive:
            resume = list(self._session.values())
            if resume and resume[0]["method"] == "initialize":
                resume.insert(1, {"jsonrpc": "2.0", "method": "notifications/initialized"})
            self._link = Link(self._endpoint, resume, self._unasked)
            self._running.add(self._link.task)
            self._link.task.add_done_callback(self._running.discard)
        return self._link
