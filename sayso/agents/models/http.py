"""Capturing a model's HTTP response before the provider's SDK parses it.

The SDKs read a body of any size and round its numbers. A hook on their HTTP client therefore
enforces a size limit, and keeps the bytes so that a call's arguments can be read again exactly. The
hook ignores HTTP requests that other code makes with the same client.
"""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from typing import Any

from sayso.agents.models.failures import ReplyTooLarge, UnusableReply
from sayso.core.base import JsonObject
from sayso.core.json.exact import holds_number, read_json
from sayso.core.limits import MAX_REPLY_BYTES, MAX_STREAM_BYTES

# The attributes that lead from a model to its httpx client, in the providers' SDKs.
_TO_THE_CLIENT = (
    *("client", "_client", "_api_client", "_async_httpx_client"),
    *("sdk_configuration", "async_client", "_client_wrapper", "httpx_client"),
)
_ARGUMENT_KEYS = ("input", "arguments", "args")
_EVENT_DATA = re.compile(rb"^data: ?(\{.*)$", re.MULTILINE)


class Exchange:
    """The HTTP response to one attempt to get a model's reply. It keeps only the latest."""

    def __init__(self) -> None:
        self.client: Any = None
        self.response: Any = None
        self.too_large: ReplyTooLarge | None = None
        self._chunks: list[bytes] = []
        self._arguments: list[JsonObject] | None = None

    def watch(self, response: Any) -> None:
        """Patch a response to keep its decompressed bytes, and to raise at the size limit."""
        self.response, self._chunks, self._arguments = response, [], None
        limit, read = MAX_STREAM_BYTES if self._is_stream else MAX_REPLY_BYTES, response.aiter_bytes

        async def counted(*args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
            self._chunks, size = [], 0
            async with aclosing(read(*args, **kwargs)) as chunks:
                async for chunk in chunks:
                    if (size := size + len(chunk)) > limit:
                        self.too_large = ReplyTooLarge(f"{limit // 2**20} MiB")
                        raise self.too_large
                    self._chunks.append(chunk)
                    yield chunk

        response.aiter_bytes = counted

    def forget(self) -> None:
        """Free the body at once. An error's traceback would keep it until a garbage collection."""
        self._chunks.clear()
        if self.response is not None:
            del self.response.aiter_bytes

    @property
    def _is_stream(self) -> bool:
        kind = self.response.headers.get("content-type", "")
        return bool(self.response.is_success and kind.startswith("text/event-stream"))

    def as_written(self, arguments: Any) -> Any:
        """Return a call's arguments with their numbers exactly as the model wrote them.

        The SDK's parser rounded the numbers, so the same arguments are read again from the raw
        body.
        """
        if not (self._chunks and holds_number(arguments, float)):
            return arguments
        if self._arguments is None:
            body = b"".join(self._chunks)
            try:
                texts = _EVENT_DATA.findall(body) if self._is_stream else [body]
                self._arguments = list(_arguments_in(list(map(read_json, texts))))
            except ValueError as error:
                raise UnusableReply(f"The model's reply cannot be read exactly: {error}.") from None
        if arguments not in self._arguments:
            return arguments
        # Two calls may differ only in digits that were rounded away, so use each match only once.
        return self._arguments.pop(self._arguments.index(arguments))


_current: ContextVar[Exchange | None] = ContextVar("exchange", default=None)


@contextmanager
def exchange_with(models: list[Any]) -> Iterator[Exchange]:
    """Watch the responses that these models get within the block. Raises `ReplyTooLarge`."""
    exchange = Exchange()
    for client in filter(None, map(_http_client, models)):
        exchange.client = client
        if _on_response not in client.event_hooks["response"]:
            client.event_hooks["response"].insert(0, _on_response)
    token = _current.set(exchange)
    try:
        yield exchange
    except Exception:
        if exchange.too_large:  # The SDK reports this as a lost connection, which would be retried.
            raise exchange.too_large from None
        raise
    finally:
        _current.reset(token)
        exchange.forget()


def as_written(arguments: Any) -> Any:
    """Call the current `Exchange.as_written`. For code that runs inside the SDK's parsing."""
    exchange = _current.get()
    return exchange.as_written(arguments) if exchange else arguments


async def _on_response(response: Any) -> None:
    if exchange := _current.get():
        exchange.watch(response)


def _http_client(holder: Any, depth: int = 5) -> Any:
    if hasattr(holder, "event_hooks"):
        return holder if hasattr(holder, "aclose") else None
    inner = (getattr(holder, name, None) for name in _TO_THE_CLIENT if depth)
    return next(filter(None, (_http_client(e, depth - 1) for e in inner if e is not None)), None)


def _arguments_in(value: Any) -> Iterator[JsonObject]:
    """Yield, in order, each object under a key that some provider uses for a call's arguments."""
    if isinstance(value, list):
        for item in value:
            yield from _arguments_in(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in _ARGUMENT_KEYS and isinstance(item, dict):
                yield item
            else:
                yield from _arguments_in(item)
