"""Noticing that an HTTP client has disconnected, for the API and the gateway."""

from starlette.requests import Request


async def disconnected(request: Request) -> None:
    """Wait until the client has gone. Whatever is still unread of its body is dropped."""
    while (await request.receive())["type"] != "http.disconnect":
        pass
