"""Stands in for a Temporal server that refuses its caller. The development server has no sign-in.

It speaks just enough gRPC over HTTP/2 for calls with one small message.
"""

import asyncio
import gzip
from contextlib import asynccontextmanager, closing, suppress

_DATA, _HEADERS, _SETTINGS, _PING = 0, 1, 4, 6
_END_STREAM = _ACK = 1
_END_HEADERS = 4
_PREFACE_BYTES = 24
_EMPTY_MESSAGE = bytes(5)
_REPLY = {":status": "200", "content-type": "application/grpc"}


@asynccontextmanager
async def refusing_temporal(code, message, *, health_checks):
    """Yield its address. With `health_checks` it answers those for anyone, as Temporal does."""

    def reply(stream, request):
        is_compressed, content = request[0], request[5:]
        # Of the calls that Sayso makes, only `GetSystemInfo` has an empty request.
        if health_checks and not (gzip.decompress(content) if is_compressed else content):
            answer = _headers(stream, _REPLY) + _frame(_DATA, 0, stream, _EMPTY_MESSAGE)
            return answer + _headers(stream, {"grpc-status": "0"}, _END_STREAM)
        refusal = {"grpc-status": str(int(code)), "grpc-message": message}
        return _headers(stream, _REPLY | refusal, _END_STREAM)

    async def serve(reader, writer):
        with closing(writer), suppress(asyncio.IncompleteReadError, OSError):
            await reader.readexactly(_PREFACE_BYTES)
            writer.write(_frame(_SETTINGS, 0, 0, b""))
            while head := await reader.readexactly(9):
                kind, flags, stream = head[3], head[4], int.from_bytes(head[5:])
                body = await reader.readexactly(int.from_bytes(head[:3]))
                if kind in (_SETTINGS, _PING) and not flags & _ACK:
                    writer.write(_frame(kind, _ACK, 0, body if kind == _PING else b""))
                elif kind == _DATA and body:
                    writer.write(reply(stream, body))

    with closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


def _frame(kind, flags, stream, body):
    return len(body).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + body


def _headers(stream, fields, flags=0):
    literals = (f"\0{chr(len(name))}{name}{chr(len(text))}{text}" for name, text in fields.items())
    return _frame(_HEADERS, flags | _END_HEADERS, stream, "".join(literals).encode())
