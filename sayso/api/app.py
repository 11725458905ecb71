"""Wiring: the FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from sayso.api import problems
from sayso.api.bodies import BodyLimit
from sayso.api.context import Api
from sayso.api.feed import Feed
from sayso.api.inbound import wiring as inbound
from sayso.api.inbox import wiring as inbox
from sayso.api.outside import closing_abandoned
from sayso.api.routes import events, grants, health, metrics, outside, people, requests, runs
from sayso.runtime.attributes import indexing
from sayso.runtime.runtime import Runtime


def create_app(runtime: Runtime) -> FastAPI:
    """Serve it inside `running(app)`."""
    app = FastAPI(title="Sayso", version=version("sayso"), redoc_url=None)
    app.state.api = Api(runtime, runtime.ledger, Feed(runtime.ledger))
    app.add_middleware(BodyLimit)
    problems.install(app)
    for module in (requests, outside, runs, events, grants, people, health, metrics):
        app.include_router(module.router)
    inbound.install(app)
    inbox.install(app)
    return app


@asynccontextmanager
async def running(app: FastAPI) -> AsyncIterator[None]:
    """The work that goes on beside the routes."""
    api: Api = app.state.api
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(api.runtime.fleet.joined("api"))
        await stack.enter_async_context(indexing(api.runtime.temporal))
        await stack.enter_async_context(api.feed.running())
        await stack.enter_async_context(closing_abandoned(api))
        await stack.enter_async_context(inbound.listening(api))
        yield
