"""Serving an ASGI application on a port, for the API and for the gateway."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sayso.core.errors import ConfigError

_GRACE_SECONDS = 5
_CLOSE = (b"connection", b"close")


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to the caller, who has other things to stop too."""
        yield


def listen(host: str, port: int, what: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise ConfigError(
            f"{what} cannot listen on {host}, port {port}: {cause}. Choose another with --port."
        ) from None
    # Accepted sockets inherit this. Without it each reply waits some 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@asynccontextmanager
async def serving(
    app: ASGIApp, listener: socket.socket, release: Callable[[], Awaitable[None]], cut_off: ASGIApp
) -> AsyncIterator[None]:
    """Serve for the length of the block, and then finish the HTTP requests that are open.

    `release` makes long polls and streams return. `cut_off` answers any HTTP request that outlasts
    the grace period, which uvicorn would answer with a 500, or that comes after it.
    """

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        began = False

        async def sending(message: Message) -> None:
            nonlocal began
            # Uvicorn closes its connections once, and misses any that it is just accepting.
            if server.should_exit and not began:
                message = {**message, "headers": [*message.get("headers", ()), _CLOSE]}
            began = True
            await send(message)

        try:
            await (cut_off if task.done() else app)(scope, receive, sending)
        except asyncio.CancelledError:
            if began:
                raise
            await cut_off(scope, receive, sending)

    config = uvicorn.Config(
        guarded,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,  # Callback and sign-in paths hold secrets.
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = _Server(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await release()
        await task
