"""Reading all the pages of an MCP server's tools, for a worker and for the gateway."""

import json
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import MCPError
from mcp.types import METHOD_NOT_FOUND

from sayso.agents.mcp.wire import MAX_MESSAGE_BYTES, Unanswered, is_unanswered
from sayso.core.base import JsonObject, member_of

log = logging.getLogger(__name__)

_MAX_PAGES = 1000


async def list_tools(read_page: Callable[[Any], Awaitable[JsonObject]]) -> dict[str, JsonObject]:
    """Return the tools by name. `read_page` takes a cursor, and raises `MCPError` if refused.

    Stops, and returns the tools so far, when a cursor repeats with no new tool or after 1,000
    pages.
    """
    tools: dict[str, JsonObject] = {}
    followed: list[object] = []
    cursor, size = None, 0
    for _ in range(_MAX_PAGES):
        try:
            page = await read_page(cursor)
        except MCPError as error:
            # An empty string is a valid cursor, but some servers end with it and then refuse it.
            if not is_unanswered(error) and (error.code == METHOD_NOT_FOUND or cursor == ""):
                return tools
            raise
        found, cursor = tools_on(page), page.get("nextCursor")
        if cursor in followed and found.keys() <= tools.keys():
            return tools  # The pages have started to repeat.
        if (size := size + len(json.dumps(page, separators=(",", ":")))) > MAX_MESSAGE_BYTES:
            raise Unanswered(f"its tools are over the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
        tools |= found
        if cursor is None:
            return tools
        followed.append(cursor)
    log.warning("The server's tools did not end after %d pages. The rest are unknown.", _MAX_PAGES)
    return tools


def tools_on(page: JsonObject) -> dict[str, JsonObject]:
    listed = member_of(page, "tools", list)
    return {t["name"]: t for t in listed if isinstance(t, dict) and isinstance(t.get("name"), str)}
