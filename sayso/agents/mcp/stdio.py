"""The stdio transport, which runs an MCP server as a child process.

It replaces the SDK's transport, which reads a line of any length, and leaves a request waiting for
ever if its answer cannot be parsed.
"""

import asyncio
import logging
import shutil
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import ByteReceiveStream, ObjectReceiveStream, ObjectSendStream, Process
from mcp.os.posix.utilities import terminate_posix_process_tree
from mcp.shared.message import SessionMessage
from mcp.types import CONNECTION_CLOSED, ErrorData, JSONRPCError, JSONRPCResponse, RequestId

from sayso.agents.mcp import wire
from sayso.agents.mcp.wire import END_BYTES, MAX_MESSAGE_BYTES, TOO_LARGE, Streams, Unanswered
from sayso.core.base import member_of

log = logging.getLogger(__name__)

_EXIT_SECONDS = 2
_ENDLESS_BYTES = 64 * MAX_MESSAGE_BYTES
_CLOSED = (anyio.ClosedResourceError, anyio.BrokenResourceError, OSError)


@asynccontextmanager
async def stdio_streams(command: Sequence[str], env: Mapping[str, str]) -> AsyncIterator[Streams]:
    """Start a server, and yield its streams.

    An unreadable answer arrives as a JSON-RPC error whose `data` is an `Unanswered`.
    """
    program = shutil.which(command[0], path=env.get("PATH")) or command[0]
    process = await anyio.open_process(
        [program, *command[1:]], env=env, stderr=None, start_new_session=True
    )
    heard, to_read = anyio.create_memory_object_stream[SessionMessage]()
    to_write, said = anyio.create_memory_object_stream[SessionMessage]()
    pipes = _Pipes(process, heard)
    pumps = [asyncio.create_task(each) for each in (pipes.read(), pipes.write(said))]
    try:
        with to_read, to_write:
            yield to_read, to_write
    finally:
        with anyio.CancelScope(shield=True):
            await _stop(process)
        for pump in pumps:
            pump.cancel()


async def _stop(process: Process) -> None:
    """Wait briefly for the server to exit on end of input, then kill it and its children."""
    with anyio.move_on_after(_EXIT_SECONDS):
        await process.wait()
    if process.returncode is None and sys.platform != "win32":
        await terminate_posix_process_tree(process, _EXIT_SECONDS)
    with anyio.move_on_after(_EXIT_SECONDS):  # A cancelled `aclose` kills the process.
        await process.aclose()


class _Pipes:
    """Copies messages between the SDK and the process, and tracks the unanswered requests."""

    def __init__(self, process: Process, heard: ObjectSendStream[SessionMessage]) -> None:
        self._process, self._heard = process, heard
        self._waiting: set[RequestId] = set()

    async def write(self, said: ObjectReceiveStream[SessionMessage]) -> None:
        stdin = self._process.stdin
        assert stdin
        try:
            async with said, stdin:
                async for item in said:
                    message = item.message.model_dump(by_alias=True, exclude_unset=True)
                    if "method" in message and "id" in message:
                        self._waiting.add(message["id"])
                    elif message.get("method") == "notifications/cancelled":
                        self._waiting.discard(member_of(message, "params").get("requestId", ""))
                    await stdin.send(wire.encode(message) + b"\n")
        except _CLOSED:
            await self._heard.aclose()  # The server stopped reading, so fail the waiting requests.

    async def read(self) -> None:
        stdout = self._process.stdout
        assert stdout
        with suppress(*_CLOSED):
            async with self._heard:
                async for line, tail in _lines(stdout):
                    if tail is None:
                        await self._pass_on(line)
                    else:
                        await self._give_up(line, tail, Unanswered(TOO_LARGE), or_all=bool(tail))

    async def _pass_on(self, line: bytes) -> None:
        try:
            message = await asyncio.to_thread(wire.decode, line.decode(errors="replace"))
        except Unanswered as fault:
            await self._give_up(line, line, fault, or_all=False)
            return
        if isinstance(message, JSONRPCResponse | JSONRPCError) and message.id is not None:
            self._waiting.discard(message.id)
        await self._heard.send(SessionMessage(message))

    async def _give_up(self, head: bytes, tail: bytes, fault: Unanswered, *, or_all: bool) -> None:
        """Fail the request that an unreadable line was meant to answer. Ignore a stray print.

        With `or_all`, an answer whose id cannot be found fails every waiting request.
        """
        starts = head[:END_BYTES]
        is_answer = starts.lstrip().startswith(b"{") and b'"method"' not in starts
        id = wire.guess_id(head, tail) if is_answer else None
        lost = {id} if id is not None else {*self._waiting} if is_answer and or_all else set()
        if not lost and tail:
            log.warning("An MCP server printed a line that is no message, or is too long.")
        for each in lost & self._waiting:
            self._waiting.discard(each)
            error = ErrorData(code=CONNECTION_CLOSED, message=str(fault), data=fault)
            await self._heard.send(
                SessionMessage(JSONRPCError(jsonrpc="2.0", id=each, error=error))
            )


async def _lines(stream: ByteReceiveStream) -> AsyncIterator[tuple[bytes, bytes | None]]:
    """Yield `(line, None)` for each line, or `(head, tail)` for a line that is too long.

    A line that is too long is yielded twice: with an empty tail as it passes the limit, and with
    its real tail when it ends. Its middle is never kept.
    """
    line, head, size = bytearray(), b"", 0
    async for chunk in stream:
        for piece in chunk.splitlines(keepends=True):
            line += piece
            size += len(piece)
            if size > MAX_MESSAGE_BYTES:
                if not head:
                    yield (head := bytes(line[:END_BYTES])), b""
                del line[:-END_BYTES]
            if size > _ENDLESS_BYTES:
                return
            if piece.endswith(b"\n"):
                if head or line.strip():
                    yield (head, bytes(line)) if head else (bytes(line), None)
                line, head, size = bytearray(), b"", 0
