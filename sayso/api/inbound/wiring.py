"""Wiring: the routes and the connections by which channels answer."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from sayso.api.context import Api
from sayso.api.inbound import callbacks, confirmation


def install(app: FastAPI) -> None:
    app.include_router(callbacks.router)
    app.include_router(confirmation.router)
    if _has_channels(app.state.api):
        from sayso.api.inbound import slack_http

        app.include_router(slack_http.router)


@asynccontextmanager
async def listening(api: Api) -> AsyncIterator[None]:
    if not _has_channels(api):
        yield
        return
    from sayso.api.inbound import slack_socket

    async with slack_socket.connected(api):
        yield


def _has_channels(api: Api) -> bool:
    """Slack's libraries are slow to import, so an API with no channels does without them."""
    return bool(api.runtime.config.channels)
