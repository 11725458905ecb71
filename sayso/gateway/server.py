"""Serving the HTTP gateway on a port."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from mcp.types import INTERNAL_ERROR
from starlette.responses import JSONResponse

from sayso.core.addresses import is_loopback
from sayso.core.errors import ConfigError
from sayso.gateway.endpoints import Endpoint
from sayso.gateway.gate import Gate
from sayso.gateway.http import PATH, App
from sayso.gateway.messages import RpcError
from sayso.gateway.sessions import Sessions
from sayso.runtime.http import server


@asynccontextmanager
async def serving(
    endpoint: Endpoint, gate: Gate, host: str, port: int, token: str | None = None
) -> AsyncIterator[str]:
    """Serve over HTTP, and yield the URL once it accepts connections. Port 0 is any free one."""
    host = "127.0.0.1" if host == "localhost" else host
    name = f"[{host}]" if ":" in host else host
    if not token and not is_loopback(host):
        raise ConfigError(
            f"On {host!r}, anyone who reaches the gateway could use the server. Set "
            "SAYSO_GATEWAY_TOKEN to a long random secret for clients to send, or leave out --host."
        )
    sessions = Sessions(endpoint, gate)
    app = App(sessions, token, name if is_loopback(host) else None)
    stopping = RpcError(INTERNAL_ERROR, "The gateway is stopping, and could not finish.")
    with server.listen(host, port, "The gateway") as listener:
        try:
            async with server.serving(
                app, listener, sessions.close, JSONResponse(stopping.reply, 503)
            ):
                yield f"http://{name}:{listener.getsockname()[1]}{PATH}"
        finally:
            await sessions.close()  # A session may have opened before the listener closed.
