"""A worker's liveness and readiness routes, for Kubernetes and the like.

They are served from a thread, so they answer while the worker starts and while its event loop is
stalled. Neither asks the ledger or Temporal: restarting a worker mends no outage of those, and
would cut off its running tools.
"""

import asyncio
import socket
import socketserver
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from sayso.agents.user_code import is_being_cancelled
from sayso.agents.user_loop import user_loop
from sayso.core.errors import ConfigError
from sayso.runtime.background import in_background

Service = AbstractAsyncContextManager[None]

STALL_SECONDS = 30
USER_STALL_SECONDS = 600
"""An async tool that blocks may yet finish, so it gets as long as a tool's default timeout."""
_TICK_SECONDS = 1


class Health:
    """What a worker's probes report."""

    def __init__(self) -> None:
        self._is_serving = False
        self._deadlines: dict[str, float] = {}
        """By when each watched event loop must next be seen to turn."""

    def is_live(self) -> bool:
        """Tell whether the worker's event loop, and that of users' async code, are turning.

        A worker that is starting is live. Its start can take long, and ends in an exit if it fails.
        """
        return all(time.monotonic() < deadline for deadline in list(self._deadlines.values()))

    def is_ready(self) -> bool:
        return self._is_serving and self.is_live()

    @asynccontextmanager
    async def watching(self, worker: Service) -> AsyncIterator[None]:
        """Run a worker for the length of the block. It is watched until it has drained."""
        async with AsyncExitStack() as watches, worker:
            own = self._watch("worker", STALL_SECONDS, lambda: asyncio.sleep(0))
            users = self._watch("users", USER_STALL_SECONDS, _turn_of_the_users_loop)
            for watch in (own, users):
                await watches.enter_async_context(in_background(watch))
            await asyncio.sleep(0)  # Each watch sets its first deadline.
            self._is_serving = True
            try:
                yield
            finally:
                self._is_serving = False

    async def _watch(self, name: str, seconds: float, turn: Callable[[], Awaitable[None]]) -> None:
        # The users' loop drops a cancellation that comes just as its work ends.
        while not is_being_cancelled():
            self._deadlines[name] = time.monotonic() + seconds
            await asyncio.sleep(_TICK_SECONDS)
            await turn()


async def _turn_of_the_users_loop() -> None:
    await user_loop().run("the liveness probe", asyncio.sleep(0))


@contextmanager
def probes(port: int | None) -> Iterator[Callable[[Service], Service]]:
    """Serve `/healthz` and `/readyz` on every interface for the length of the block.

    Yields a function that wraps the worker to report on. With no port, nothing is served.
    """
    if port is None:
        yield lambda worker: worker
        return
    health = Health()
    try:
        server = _Server(port, {"/healthz": health.is_live, "/readyz": health.is_ready})
    except OSError as error:
        raise ConfigError(
            f"The worker cannot serve its probes on port {port}: {error.strerror}. "
            "Give each worker on a machine its own health port."
        ) from None
    with server:
        threading.Thread(
            target=server.serve_forever, args=[0.1], name="sayso-probes", daemon=True
        ).start()
        try:
            yield health.watching
        finally:
            server.shutdown()


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, port: int, checks: dict[str, Callable[[], bool]]) -> None:
        self.checks = checks
        # A probe comes to the pod's address, which may be of either family.
        if socket.has_dualstack_ipv6():
            self.address_family = socket.AF_INET6
        super().__init__(("", port), _Handler)

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Ignore a prober that hangs up early. The default would print a traceback."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 5

    def do_GET(self) -> None:
        status = HTTPStatus.NOT_FOUND
        if check := self.server.checks.get(self.path.partition("?")[0]):
            status = HTTPStatus.OK if check() else HTTPStatus.SERVICE_UNAVAILABLE
        self.send_error(status)

    do_HEAD = do_GET

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        """Answer with a status alone. The default would add a page, and Python's version."""
        self.send_response_only(code)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since probes come every few seconds."""
