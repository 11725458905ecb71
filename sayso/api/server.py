"""Serving the API on a port."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from fastapi import FastAPI
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sayso.api.app import create_app, running
from sayso.api.problems import problem
from sayso.core.errors import ConfigError
from sayso.runtime.runtime import Runtime

_GRACE_SECONDS = 5


class _Interruptible:
    """Uvicorn cancels what outlasts the grace of a shutdown, and would answer it with a 500."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = False

        async def sending(message: Message) -> None:
            nonlocal began
            began = True
            await send(message)

        try:
            await self._app(scope, receive, sending)
        except asyncio.CancelledError:
            if began or scope["type"] != "http":
                raise
            detail = "This API is stopping, and could not finish. Send it again."
            await problem(503, detail, {})(scope, receive, send)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the caller's, who has other things to stop too."""
        yield


@asynccontextmanager
async def serving(runtime: Runtime, host: str, port: int) -> AsyncIterator[FastAPI]:
    """Accepting connections when the block begins. When it ends, open requests are answered."""
    app = create_app(runtime)
    config = uvicorn.Config(
        _Interruptible(app),
        lifespan="off",
        log_config=None,
        access_log=False,  # Callback and sign-in paths hold secrets.
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = _Server(config)
    with _listen(host, port) as listener:
        async with running(app):
            task = asyncio.create_task(server.serve([listener]))
            try:
                yield app
            finally:
                app.state.api.feed.close()
                server.should_exit = True
                await task


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise ConfigError(
            f"The API cannot listen on {host}, port {port}: {cause}. Choose another with --port."
        ) from None
    # Accepted sockets inherit this. Without it each reply waits some 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
