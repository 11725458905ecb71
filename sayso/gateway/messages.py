"""JSON-RPC messages: reading a client's strictly, and building our own."""

from collections.abc import Callable
from typing import Any

from mcp.types import (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    INVALID_PARAMS,
    INVALID_REQUEST,
    PARSE_ERROR,
    PROTOCOL_VERSION_META_KEY,
)

from sayso.agents.mcp.wire import END_BYTES, guess_id
from sayso.core.base import JsonObject, member_of
from sayso.core.errors import Invalid
from sayso.core.json.exact import write_json
from sayso.core.json.strict import RepeatedKey, parse_json
from sayso.core.limits import MAX_DEPTH, check_shape

Message = JsonObject
Id = int | str
Send = Callable[[Message], None]

CALL = "tools/call"
CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"

_ENVELOPE = (PROTOCOL_VERSION_META_KEY, CLIENT_CAPABILITIES_META_KEY, CLIENT_INFO_META_KEY)


class RpcError(Exception):
    """Goes to the client as a JSON-RPC error."""

    def __init__(self, code: int, message: str, data: Any = None, *, id: Id | None = None) -> None:
        super().__init__(message)
        self.code, self.data, self.id = code, data, id

    @property
    def reply(self) -> Message:
        error = {"code": self.code, "message": str(self)}
        data = {} if self.data is None else {"data": self.data}
        return {"jsonrpc": "2.0", "id": self.id, "error": error | data}


def decode(raw: bytes) -> Message:
    """Parse one message from a client, keeping only the members that JSON-RPC defines.

    The server gets the parsed value, never the original bytes. Otherwise it might read them
    differently from the gateway: as a batch, by the other of two duplicate keys, or by a key in
    another case.
    """
    repeated = None
    try:
        value = parse_json(raw.decode(), "The message")
    except RepeatedKey as error:
        value, repeated = error.value, f"{error} Send each key once."
    except (Invalid, UnicodeDecodeError) as error:
        fault = str(error) if isinstance(error, Invalid) else f"The message is not UTF-8: {error}."
        raise RpcError(PARSE_ERROR, fault, id=_guess_id(raw, raw)) from None
    if not isinstance(value, dict):
        raise RpcError(INVALID_REQUEST, "A message is one JSON object. MCP has no batches.")
    # Never echo the id of a client's response: the client would match it to one of its own
    # requests.
    answerable = is_id(value.get("id")) and not ("result" in value or "error" in value)
    id = value["id"] if answerable else None
    if envelope_fault := repeated or _envelope_fault(value):
        raise RpcError(INVALID_REQUEST, envelope_fault, id=id)
    try:
        check_shape(value, "The message", max_depth=2 * MAX_DEPTH)
    except Invalid as error:
        raise RpcError(INVALID_PARAMS, str(error), id=id) from None
    members = ("method", "params") if "method" in value else ("result", "error")
    return {key: value[key] for key in ("jsonrpc", "id", *members) if value.get(key) is not None}


def _envelope_fault(value: JsonObject) -> str | None:
    if value.get("jsonrpc") != "2.0":
        return 'The message needs "jsonrpc": "2.0".'
    if "method" not in value:
        error = value.get("error")
        if isinstance(error, dict) and "result" not in value:
            whole = type(error.get("code")) is int and isinstance(error.get("message"), str)
            return None if whole else "An error needs an integer code and a message."
        whole = isinstance(value.get("result"), dict) and "error" not in value
        return None if whole and is_id(value.get("id")) else "The message needs a method."
    method = value["method"]
    if not isinstance(method, str) or not method.isprintable():
        return "The method must be printable text."
    if "id" in value and not is_id(value["id"]):
        return "The id must be a string or an integer."
    if not isinstance(value.get("params"), dict | None):
        return "The params must be an object."
    if method != CALL and method.strip(" /").casefold() == CALL:
        return f"The method {method!a} is misspelt. Use {CALL!r}."
    if method == CALL and "id" not in value:
        return f"A {CALL} needs an id. Nothing was run."
    return None


def too_large(head: bytes, tail: bytes) -> RpcError:
    """Make the error for an oversized message. `head` and `tail` are its first and last bytes."""
    fault = "The message is over the limit of 16 MiB. A call's arguments may take 1 MiB."
    return RpcError(INVALID_REQUEST, fault, id=_guess_id(head, tail))


def _guess_id(head: bytes, tail: bytes) -> Id | None:
    """Look for the id of an unreadable request. Without it, the sender would wait for ever."""
    return guess_id(head, tail) if b'"method"' in head[:END_BYTES] else None


def encode(message: Message) -> bytes:
    return write_json(message, separators=(",", ":")).encode()


def is_id(value: object) -> bool:
    return type(value) in (int, str)


def is_request(message: Message) -> bool:
    return "method" in message and "id" in message


def is_modern(params: JsonObject) -> bool:
    """Tell whether a request is of the stateless generation, where each names its version."""
    return PROTOCOL_VERSION_META_KEY in member_of(params, "_meta")


def same_client(params: JsonObject) -> JsonObject:
    """Return params with the protocol version, capabilities and identity of a stateless client.

    They are copied from that client's `params`, for requests that the gateway itself sends on the
    client's behalf.
    """
    meta = {key: value for key, value in member_of(params, "_meta").items() if key in _ENVELOPE}
    return {"_meta": meta} if meta else {}


def with_meta(parent: JsonObject, key: str, value: Any) -> JsonObject:
    return {**parent, "_meta": {**member_of(parent, "_meta"), key: value}}


def notification(method: str, params: JsonObject) -> Message:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def text_result(params: JsonObject, text: str, *, is_error: bool) -> Message:
    """Make the gateway's own answer, without an id, to the call that has these `params`."""
    result = {"content": [{"type": "text", "text": text}], "isError": is_error}
    return {"result": result | ({"resultType": "complete"} if is_modern(params) else {})}
