"""Encoding and decoding an MCP server's messages, with size limits and exact numbers."""

import re
import secrets
from typing import Any

import httpx2
from mcp import MCPError, SessionNotFoundError
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types import JSONRPCMessage, JSONRPCResponse, jsonrpc_message_adapter

from sayso.core.base import JsonObject, member_of
from sayso.core.json.exact import holds_number, read_json, write_json
from sayso.core.limits import MAX_RESULT_BYTES

Streams = tuple[Any, Any]
"""The SDK's streams of session messages: one to read, one to write."""

MAX_MESSAGE_BYTES = MAX_RESULT_BYTES
MAX_VALUES = 2_000_000
"""Limits memory: a value takes about 100 bytes once parsed, but as few as two as text."""
TOO_LARGE = f"its reply is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB"
NOT_JSON_RPC = "its reply is cut off, or is not JSON-RPC"

# The SDK rounds every number to a float, so exact arguments pass through it as text in `_meta`.
# The key never leaves this process. It is random, so that no client can use it to swap arguments.
_EXACT = f"sayso/{secrets.token_hex(16)}"
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_ID = rb'"id"\s*:\s*(-?\d{1,18}|"[\w .:-]{0,200}")\s*'
_PLAIN_MEMBER = rb'"\w+"\s*:\s*"[\w./]*"\s*'
_ID_FIRST = re.compile(rb"\s*\{\s*(?:%s,\s*)*%s," % (_PLAIN_MEMBER, _ID))
_ID_LAST = re.compile(rb",\s*%s(?:,\s*%s)*\}\s*\Z" % (_ID, _PLAIN_MEMBER))
END_BYTES = 512
"""How much of each end of a message `guess_id` reads."""


class Unanswered(httpx2.RequestError):
    """One request got something other than its JSON-RPC answer. The connection still works.

    Left alone, the SDK would make up an error that looks like the server's own, although the tool
    may have run. This is an `httpx2.RequestError` because the SDK passes those on, as the cause of
    a `ConnectionClosedError`.
    """

    def __init__(self, cause: str, *, unread: bool = False) -> None:
        super().__init__(cause)
        self.unread = unread
        """Whether the request was turned away before the server read it."""


def is_unanswered(error: MCPError) -> bool:
    """Tell whether an error means that no answer came, rather than that the server sent it."""
    return isinstance(error, ConnectionClosedError | SessionNotFoundError) or bool(fault_of(error))


def fault_of(error: BaseException) -> Unanswered | None:
    """Return the `Unanswered` behind an error, if there is one."""
    found = error, error.__cause__, error.error.data if isinstance(error, MCPError) else None
    return next((each for each in found if isinstance(each, Unanswered)), None)


def decode(text: str) -> JSONRPCMessage:
    """Parse a server's message, or raise `Unanswered`. Slow for large text, so use a thread."""
    if _count_values(text) > MAX_VALUES and _count_values(_STRING.sub("", text)) > MAX_VALUES:
        raise Unanswered(f"its reply is over the limit of {MAX_VALUES:,} JSON values")
    try:
        # Pydantic's own parser rounds numbers, and takes 50 times the text's size in memory.
        message = jsonrpc_message_adapter.validate_python(read_json(text), by_name=False)
    except (ValueError, RecursionError):
        raise Unanswered(NOT_JSON_RPC) from None
    if isinstance(message, JSONRPCResponse):
        _complete(message.result)
    return message


def _complete(result: JsonObject) -> None:
    """Fill in fields that some servers omit. Without them the SDK refuses the whole result.

    SDK middleware cannot do this, because any middleware makes the SDK round every result's
    numbers.
    """
    if "structuredContent" in result:
        result.setdefault("content", [])
    for tool in member_of(result, "tools", list):
        if isinstance(tool, dict) and isinstance(tool.get("inputSchema"), dict):
            tool["inputSchema"]["type"] = "object"


def _count_values(text: str) -> int:
    return sum(map(text.count, ",[{"))


def digits_of(arguments: JsonObject) -> JsonObject:
    """Return a `_meta` entry that carries a call's arguments through the SDK as JSON text.

    The SDK would round their numbers. `encode` restores the arguments from this entry.
    """
    return {_EXACT: write_json(arguments)} if holds_number(arguments) else {}


def encode(message: JsonObject) -> bytes:
    """Serialise a message, putting back the exact arguments that `digits_of` stored in `_meta`."""
    params = dict(member_of(message, "params"))
    if _EXACT in member_of(params, "_meta"):
        meta = dict(params.pop("_meta"))
        params["arguments"] = read_json(meta.pop(_EXACT))
        message = message | {"params": params | ({"_meta": meta} if meta else {})}
    return write_json(message, separators=(",", ":")).encode()


def guess_id(head: bytes, tail: bytes) -> int | str | None:
    """Look for the id of a message that cannot be parsed, at either of its ends."""
    match = _ID_FIRST.match(head[:END_BYTES]) or _ID_LAST.search(tail[-END_BYTES:])
    if match is None:
        return None
    return match[1][1:-1].decode() if match[1].startswith(b'"') else int(match[1])
