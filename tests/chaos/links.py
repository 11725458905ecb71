"""The network between one process and one database, which can be cut."""

import asyncio
from contextlib import suppress

# Long enough to outlast every timeout on a read, a heartbeat and an idle transaction.
_SECONDS = {"cut": 3, "mute": 2, "silence": 12}


class Link:
    """A TCP relay on loopback. Each fault ends by resetting every connection.

    `cut` also resets them first, and refuses new ones. `mute` loses only the server's replies, so
    a commit or a signal takes effect unknown to its sender. `silence` loses everything.
    """

    def __init__(self, port):
        self._far_port, self._fault, self._transports = port, None, set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *exception):
        self._server.close()
        self._reset()

    async def ready(self):
        """`suffer` returns only once it is."""

    async def suffer(self, how):
        self._fault = how
        if how == "cut":
            self._reset()
        await asyncio.sleep(_SECONDS[how])
        self._reset()
        self._fault = None

    def _reset(self):
        for transport in self._transports:
            transport.abort()

    async def _serve(self, from_client, to_client):
        ends = {to_client.transport}
        try:
            if self._fault != "cut":
                from_server, to_server = await asyncio.open_connection("127.0.0.1", self._far_port)
                ends.add(to_server.transport)
                self._transports |= ends
                await asyncio.gather(
                    self._relay(from_client, to_server, {"silence"}),
                    self._relay(from_server, to_client, {"silence", "mute"}),
                )
        except OSError:
            pass  # The server is down.
        finally:
            self._transports -= ends
            for transport in ends:
                transport.abort()

    async def _relay(self, reader, writer, lost_in):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                if self._fault not in lost_in:
                    writer.write(data)
                    await writer.drain()
        writer.close()
