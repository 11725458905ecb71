"""Reaching an MCP server over HTTP, and telling a request that was never read from a lost one."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client

Streams = tuple[Any, Any]
"""The SDK's streams of session messages: one to read, one to write."""


class TurnedAway(httpx2.RequestError):
    """An HTTP answer that did not come from MCP. The SDK would report it without its status."""

    def __init__(self, status: int, headers_option: str) -> None:
        self.unread = status in (401, 403)
        repair = f"; check the credentials in {headers_option}" if self.unread else ""
        super().__init__(f"it answered HTTP {status}{repair}")


@asynccontextmanager
async def http_streams(
    url: str, headers: Mapping[str, str], headers_option: str
) -> AsyncIterator[Streams]:
    """Connect to a server. `headers_option` says where the user gave the headers."""

    async def check_status(response: httpx2.Response) -> None:
        if response.status_code in (401, 403, 502, 503, 504):
            raise TurnedAway(response.status_code, headers_option)

    # How long a tool may take, and how many may run at once, is for client and server to say.
    async with (
        httpx2.AsyncClient(
            headers=headers,
            event_hooks={"response": [check_status]},
            timeout=httpx2.Timeout(30, read=None),
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
        ) as http,
        streamable_http_client(
            url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams
