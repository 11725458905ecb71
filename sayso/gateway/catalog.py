"""A cache of the server's tools, whose schemas the gateway validates calls against."""

import asyncio
import time
from typing import Any

from mcp import MCPError

from sayso.agents.mcp.listing import list_tools, tools_on
from sayso.agents.mcp.wire import Unanswered
from sayso.core.base import JsonObject, member_of
from sayso.core.calls.mcp_tools import ListedTool
from sayso.gateway.link import Down
from sayso.gateway.messages import Message, RpcError, same_client
from sayso.gateway.upstream import Upstream

_LIST_SECONDS = 30
# The cache must expire, because a stateless server announces changes to its tools only to clients
# that subscribe.
_FRESH_SECONDS = 60


class Catalog:
    """The server's last list of tools, kept so that calls can be checked while it is down."""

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
        self.tools |= _checkable(tools_on(page))

    async def refresh(self, call: JsonObject) -> None:
        """Fetch the server's tools again. Raises `Down`, or `RpcError` if the server refuses.

        `call` has the params of a client's call. The server is asked with that client's protocol
        version and capabilities.
        """
        changes = self._changes
        try:
            async with asyncio.timeout(_LIST_SECONDS):
                self.tools = _checkable(await self._list(call))
        except TimeoutError:
            raise Down(f"it did not list its tools within {_LIST_SECONDS} s") from None
        self._listed_on = self._upstream.connection
        if changes == self._changes:
            self._fresh_until = time.monotonic() + _FRESH_SECONDS

    async def _list(self, call: JsonObject) -> dict[str, JsonObject]:
        async def read_page(cursor: Any) -> JsonObject:
            params = same_client(call) | ({} if cursor is None else {"cursor": cursor})
            answer = await self._upstream.request({"method": "tools/list", "params": params})
            if error := answer.get("error"):
                raise MCPError(error["code"], error["message"], error.get("data"))
            return member_of(answer, "result")

        try:
            return await list_tools(read_page)
        except Unanswered as fault:
            raise Down(str(fault)) from None
        except MCPError as error:
            refusal = f"The MCP server would not list its tools: {error.message}"
            raise RpcError(error.code, refusal, error.data) from None


def _checkable(listed: dict[str, JsonObject]) -> dict[str, ListedTool]:
    return {name: ListedTool(tool) for name, tool in listed.items()}
