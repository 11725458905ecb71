"""A worker's connection to one MCP server. It reconnects, but never repeats a call.

It uses the MCP SDK's client, not Pydantic AI's toolset, because Sayso must know whether a call that
failed had been sent.
"""

import asyncio
import logging
import shutil
import time
from typing import Any, cast

from mcp import Client, MCPError
from mcp.client.stdio import get_default_environment
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types import CallToolResult
from pydantic import ValidationError

from sayso.agents.mcp.http import http_streams
from sayso.agents.mcp.listing import list_tools
from sayso.agents.mcp.server import MCPServer, ServerDown
from sayso.agents.mcp.stdio import stdio_streams
from sayso.agents.mcp.wire import digits_of, fault_of, is_unanswered
from sayso.agents.tools.base import NoAnswer, ToolFailed
from sayso.core.base import JsonObject
from sayso.core.calls.mcp_tools import needs_task
from sayso.core.errors import ConfigError
from sayso.core.masking.masks import scrub
from sayso.core.wording.text import describe, shorten

log = logging.getLogger(__name__)

# A launcher such as `uvx` may first have to install the server.
_START_SECONDS = 60
_LIST_SECONDS = 30
_STOP_SECONDS = 8


class Connection:
    """The client for one server, shared by all runs on a worker, and the server's list of tools."""

    def __init__(self, server: MCPServer) -> None:
        program = server.command[0] if server.command else None
        if program is not None and shutil.which(program, path=server.env.get("PATH")) is None:
            raise ConfigError(
                f"MCPServer {server.name!r}: the command {program!r} was not found, or cannot be "
                "run. Install it, or give its full path."
            )
        self.server = server
        self.listed: list[JsonObject] = []
        """The tools that the server last listed. The model is still offered them in an outage."""
        self._listed_at: float | None = None
        self._client: Client | None = None
        self._closing = asyncio.Event()
        self._holders: set[asyncio.Task[None]] = set()
        self._refreshing: asyncio.Task[str | None] | None = None
        self._calls = 0
        self._left_out: set[str] = set()

    async def refresh(self, older_than: float = 0) -> None:
        """List the tools, restarting or reconnecting if necessary. Raises `ServerDown`.

        Does nothing if the list is less than `older_than` seconds old. A refresh precedes each
        call, because the SDK cannot tell a server that was already dead from a server that died
        during the call, and only the latter means an unknown outcome.
        """
        if self._listed_at and time.monotonic() - self._listed_at < older_than:
            return
        if self._refreshing is None or self._refreshing.done():
            self._refreshing = asyncio.create_task(self._refresh())
        if cause := await asyncio.shield(self._refreshing):
            raise ServerDown(f"The MCP server {self.server.name} is down: {cause}.")

    async def call(self, tool: str, arguments: JsonObject) -> CallToolResult:
        """Call a tool. Raises `ToolFailed` if it failed, or `NoAnswer` for an unknown outcome."""
        if self._listed_at is None or self._client is None:
            try:
                await self.refresh()
            except ServerDown as error:
                raise ToolFailed(str(error)) from None
        client = self._client
        assert client
        self._calls += 1
        try:
            meta = cast(Any, digits_of(arguments) or None)
            return await client.call_tool(tool, arguments, meta=meta)
        except (MCPError, ValidationError) as error:
            if isinstance(error, MCPError) and not is_unanswered(error):
                raise ToolFailed(error.message) from None
            # Keep the connection, which other runs' calls may be using. The next refresh tests it.
            self._listed_at = None
            lost = f"the MCP server {self.server.name} gave no answer ({self._cause(error)})"
            raise NoAnswer(lost) from None
        finally:
            self._calls -= 1

    async def close(self) -> None:
        if self._refreshing:
            self._refreshing.cancel()
        self._disconnect()
        if self._holders:
            for task in (await asyncio.wait(self._holders, timeout=_STOP_SECONDS))[1]:
                task.cancel()

    async def _refresh(self) -> str | None:
        """List the tools. Return None on success, or else the reason why the server is down.

        If the open connection fails, a new connection is tried once.
        """
        cause = None
        for fresh in (False, True) if self._client else (True,):
            try:
                async with asyncio.timeout(_START_SECONDS if fresh else _LIST_SECONDS):
                    self._client = self._client or await self._connect()
                    self.listed, self._listed_at = await self._list(self._client), time.monotonic()
                return None
            except Exception as error:
                cause = self._cause(error)
                is_broken = isinstance(error, ConnectionClosedError) and not fault_of(error)
                if self._calls and not is_broken:
                    # The server may only be busy, and disconnecting would lose the calls in flight.
                    break
                self._disconnect()
        log.warning("The MCP server %s is down: %s.", self.server.name, cause)
        return cause

    async def _list(self, client: Client) -> list[JsonObject]:
        async def read_page(cursor: str | None) -> JsonObject:
            page = await client.list_tools(cursor=cursor)
            return page.model_dump(mode="json", by_alias=True, exclude_unset=True)

        tools = await list_tools(read_page)
        left_out = {name for name, tool in tools.items() if needs_task(tool)}
        if news := ", ".join(sorted(left_out - self._left_out)):
            log.warning(
                "These tools of the MCP server %s are not offered, since they need MCP tasks: %a.",
                self.server.name,
                shorten(news, 1000),
            )
        self._left_out = left_out
        return [tool for name, tool in tools.items() if name not in left_out]

    async def _connect(self) -> Client:
        """Open a client in a task of its own, since the SDK must close it in the same task."""
        opened: asyncio.Future[Client | Exception] = asyncio.Future()
        closing = self._closing = asyncio.Event()

        async def hold() -> None:
            try:
                # Accept a result that breaks the tool's output schema: the tool has had its effect.
                async with Client(self._open(), cache=None, validate_tool_results=False) as client:
                    opened.set_result(client)
                    await closing.wait()
            except Exception as error:
                if not opened.done():
                    opened.set_result(error)

        self._holders.add(holder := asyncio.create_task(hold()))
        holder.add_done_callback(self._holders.discard)
        try:
            if isinstance(result := await opened, Exception):
                raise result
        except asyncio.CancelledError:
            holder.cancel()
            raise
        return result

    def _open(self) -> Any:
        server = self.server
        if server.command is None:
            return http_streams(str(server.url), server.headers, "`headers`")
        return stdio_streams(server.command, get_default_environment() | server.env)

    def _disconnect(self) -> None:
        self._client, self._listed_at = None, None
        self._closing.set()

    def _cause(self, error: BaseException) -> str:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return "it did not answer in time"
        if fault := fault_of(error):
            text = str(fault)
        elif isinstance(error, ValidationError):
            text = "its reply is not in the form that MCP defines"
        elif isinstance(error, ConnectionClosedError):
            text = str(error.__cause__ or "") or "it exited or closed the connection"
        else:
            text = error.message if isinstance(error, MCPError) else describe(error)
        secrets = [*self.server.headers.values(), *self.server.env.values(), self.server.url or ""]
        return shorten(scrub(text, secrets), 300).rstrip(".")
