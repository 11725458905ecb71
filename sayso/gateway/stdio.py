"""Serving one client on standard input and output."""

import asyncio
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import BinaryIO

from sayso.agents.mcp.wire import MAX_MESSAGE_BYTES
from sayso.gateway import messages
from sayso.gateway.caller import Caller
from sayso.gateway.endpoints import Endpoint
from sayso.gateway.gate import Gate
from sayso.gateway.relay import Relay

_LAST_ANSWERS_SECONDS = 10


async def serve_stdio(endpoint: Endpoint, gate: Gate, stop: asyncio.Event) -> None:
    """Serve until `stop` is set. It is also set when the client closes either pipe.

    This replaces the SDK's transport, which ignores some malformed lines, accepts duplicate keys,
    and reads a line of any length.
    """
    loop = asyncio.get_running_loop()
    source, sink = _take_standard_streams()
    outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()

    def send(message: messages.Message) -> None:
        outbox.put(messages.encode(message) + b"\n")

    def take(item: messages.Message | messages.RpcError) -> None:
        if stop.is_set():
            return
        if isinstance(item, messages.RpcError):
            send(item.reply)
        elif messages.is_request(item):
            relay.request(Caller(item, send))
        else:
            relay.tell(item)

    def read() -> None:
        for item in _messages(source):
            loop.call_soon_threadsafe(take, item)

    def write() -> None:
        while (line := outbox.get()) is not None:
            sink.write(line)
            sink.flush()

    def input_ended() -> None:
        relay.wind_down().add_done_callback(lambda _: stop.set())
        loop.call_later(_LAST_ANSWERS_SECONDS, stop.set)

    def in_thread(pump: Callable[[], None], then: Callable[[], None]) -> threading.Thread:
        """Run `pump` on a thread, and call `then` on the event loop when it ends.

        A thread is needed because asyncio cannot watch every kind of file.
        """

        def run() -> None:
            # RuntimeError means that the loop has already closed.
            with suppress(RuntimeError):
                try:
                    with suppress(OSError):
                        pump()
                finally:
                    loop.call_soon_threadsafe(then)

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    relay = Relay(endpoint, gate, send)
    in_thread(read, input_ended)
    writer = in_thread(write, stop.set)
    try:
        await stop.wait()
    finally:
        await relay.close()
        outbox.put(None)
        await asyncio.to_thread(writer.join, 1)


def _take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Return private copies of standard input and output, for MCP messages.

    Standard output is then redirected to standard error, so a stray print cannot corrupt the
    protocol.
    """
    sys.stdout.flush()
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return source, sink


def _messages(source: BinaryIO) -> Iterator[messages.Message | messages.RpcError]:
    while line := source.readline(MAX_MESSAGE_BYTES + 1):
        if len(line) > MAX_MESSAGE_BYTES:
            tail = line
            while not tail.endswith(b"\n") and (more := source.readline(1 << 20)):
                tail = tail[-512:] + more
            yield messages.too_large(line, tail)
        elif line.strip():
            try:
                yield messages.decode(line)
            except messages.RpcError as error:
                yield error
