"""Serving the HTTP gateway on a port."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn

from sayso.core.addresses import is_loopback
from sayso.core.errors import ConfigError
from sayso.gateway.endpoints import Endpoint
from sayso.gateway.gate import Gate
from sayso.gateway.http import PATH, App
from sayso.gateway.sessions import Sessions


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the caller's, who has other things to stop too."""
        yield


@asynccontextmanager
async def serving(
    endpoint: Endpoint, gate: Gate, host: str, port: int, token: str | None = None
) -> AsyncIterator[str]:
    """Gives the endpoint's URL, which already accepts connections. Port 0 is any free one."""
    host = "127.0.0.1" if host == "localhost" else host
    name = f"[{host}]" if ":" in host else host
    if not token and not is_loopback(host):
        raise ConfigError(
            f"On {host!r}, anyone who reaches the gateway could use the server. Set "
            "SAYSO_GATEWAY_TOKEN to a long random secret for clients to send, or leave out --host."
        )
    sessions = Sessions(endpoint, gate)
    config = uvicorn.Config(
        App(sessions, token, name if is_loopback(host) else None),
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=5,
    )
    server = _Server(config)
    with _listen(host, port) as listener:
        task = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://{name}:{listener.getsockname()[1]}{PATH}"
        finally:
            server.should_exit = True
            await sessions.close()
            await task
            # One may have opened before the listener closed.
            await sessions.close()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise ConfigError(
            f"The gateway cannot listen on {host}, port {port}: {cause}. Choose another --port."
        ) from None
    # Accepted sockets inherit this. Without it each reply waits some 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
