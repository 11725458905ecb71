"""The server's tools, and the check of a call's arguments against them."""

import asyncio
import logging
import time

from mcp.types import METHOD_NOT_FOUND

from sayso.core.base import JsonObject
from sayso.core.listed_tools import ListedTool
from sayso.gateway.link import Down
from sayso.gateway.messages import Message, RpcError, same_client
from sayso.gateway.upstream import Upstream

log = logging.getLogger(__name__)

_LIST_SECONDS = 30
_MAX_PAGES = 1000
# A stateless server announces changes only to clients that subscribe.
_FRESH_SECONDS = 60


class Catalog:
    """Keeps the last list that it saw, so that calls can be checked while the server is down."""

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self.tools: dict[str, ListedTool] = {}
        self._listed_on: object | None = None
        self._fresh_until = 0.0
        self._changes = 0

    @property
    def fresh(self) -> bool:
        same_server = self._listed_on is not None and self._listed_on is self._upstream.connection
        return same_server and time.monotonic() < self._fresh_until

    def notice(self, message: Message) -> None:
        if message["method"] == "notifications/tools/list_changed":
            self._changes += 1
            self._fresh_until = 0

    def learn(self, page: JsonObject) -> None:
        self.tools |= _tools(page)

    async def refresh(self, call: JsonObject) -> None:
        """List the tools as the client of `call` would. Raises `Down` or the server's error."""
        changes = self._changes
        try:
            async with asyncio.timeout(_LIST_SECONDS):
                self.tools = await self._list(call)
        except TimeoutError:
            raise Down(f"it did not list its tools within {_LIST_SECONDS} s") from None
        self._listed_on = self._upstream.connection
        if changes == self._changes:
            self._fresh_until = time.monotonic() + _FRESH_SECONDS

    async def _list(self, call: JsonObject) -> dict[str, ListedTool]:
        params = same_client(call)
        tools: dict[str, ListedTool] = {}
        followed: list[object] = []
        for _ in range(_MAX_PAGES):
            answer = await self._upstream.request({"method": "tools/list", "params": params})
            if error := answer.get("error"):
                # An empty string is a cursor, but some servers end with one and will not take it.
                if error["code"] == METHOD_NOT_FOUND or params.get("cursor") == "":
                    return tools
                fault = f"The MCP server would not list its tools: {error['message']}"
                raise RpcError(error["code"], fault, error.get("data"))
            page, cursor = _tools(answer["result"]), answer["result"].get("nextCursor")
            going_round = cursor in followed and page.keys() <= tools.keys()
            tools |= page
            if cursor is None or going_round:
                return tools
            followed.append(cursor)
            params = {**params, "cursor": cursor}
        log.warning(
            "The server's tools did not end after %d pages. The rest are unknown.", _MAX_PAGES
        )
        return tools


def _tools(page: JsonObject) -> dict[str, ListedTool]:
    listed = page["tools"] if isinstance(page.get("tools"), list) else []
    named = (t for t in listed if isinstance(t, dict) and isinstance(t.get("name"), str))
    return {tool["name"]: ListedTool(tool) for tool in named}
