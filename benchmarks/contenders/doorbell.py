"""How a peer's workflow tells its API that it waits: one datagram, sent from workflow code.

A real system would pay for an activity, an update or polling here, and Sayso pays for a ledger
write. The peers get it free, at the same moment, so that the choice cannot count against them.
"""

import asyncio
import functools
import socket
from collections import defaultdict

from temporalio import workflow

# In the peer's own working folder.
_PATH = "doorbell"


def ring() -> None:
    if not workflow.unsafe.is_replaying():
        _sender().sendto(workflow.info().workflow_id.encode(), _PATH)


class Doorbell(asyncio.DatagramProtocol):
    def __init__(self) -> None:
        self._rung: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    async def listen(self) -> None:
        loop = asyncio.get_running_loop()
        await loop.create_datagram_endpoint(lambda: self, _PATH, family=socket.AF_UNIX)

    def datagram_received(self, data: bytes, addr: object) -> None:
        self._rung[data.decode()].set()

    async def until_rung(self, id: str) -> None:
        await self._rung[id].wait()
        del self._rung[id]


@functools.cache
def _sender() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
