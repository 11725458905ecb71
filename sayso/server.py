"""The HTTP server: the JSON API, the channels' callbacks and the inbox, on one port."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles

from sayso.api import problems
from sayso.api.body_parsing import BodyLimit
from sayso.api.callbacks import confirmation, webhook
from sayso.api.routes import (
    budgets,
    chat,
    codec,
    conversations,
    events,
    external,
    files,
    grants,
    operations,
    people,
    requests,
    runs,
    streams,
)
from sayso.core.base import JsonObject
from sayso.runtime.background import in_background
from sayso.runtime.http import server
from sayso.runtime.runtime import Runtime
from sayso.runtime.telemetry import tracing
from sayso.runtime.temporal.search_attributes import indexing
from sayso.web.pages import away, batch, conversation, edit, lists, overview, reference, sign_in
from sayso.web.pages import files as files_page
from sayso.web.pages import grants as grants_page
from sayso.web.pages import request as request_page
from sayso.web.pages import reveal as reveal_page
from sayso.web.pages import runs as runs_page
from sayso.web.rendering import STATIC
from sayso.web.routing import error_page


class _App(FastAPI):
    def openapi(self) -> JsonObject:
        # Imported late, because it loads the webhook channel's HTTP library.
        from sayso.api.openapi.document import document_of

        self.openapi_schema = self.openapi_schema or document_of(self)
        return self.openapi_schema


def create_app(runtime: Runtime) -> FastAPI:
    """Assemble the routes, pages and middleware. Slack's route is added later, by `serving`."""
    app = _App(
        title="Sayso",
        version=version("sayso"),
        docs_url=None,
        redoc_url=None,
        telemetry={
            "tracing": tracing.is_on(),
            "tracer_provider": tracing.PROVIDER,
            # Sign-in, decision and callback paths hold secrets.
            "exclude": lambda scope: not scope["path"].startswith("/v1/"),
            "logs": False,
            "operation_spans": False,
            "auto_configure": False,
        },
    )
    app.state.runtime = runtime
    app.add_middleware(BodyLimit)
    app.add_middleware(codec.ForTemporalUi, runtime=runtime)
    problems.install(app)
    app.add_exception_handler(404, _not_found)
    routes = (
        requests,
        external,
        runs,
        streams,
        conversations,
        chat,
        files,
        events,
        grants,
        budgets,
        people,
        operations,
        codec,
    )
    pages = (
        sign_in,
        lists,
        request_page,
        edit,
        reveal_page,
        batch,
        runs_page,
        conversation,
        files_page,
        grants_page,
        away,
        overview,
    )
    for module in (*routes, webhook, confirmation, *pages, reference):
        # `include_router` would build every route a second time, during the first requests.
        app.router.routes += module.router.routes
    app.mount("/static", StaticFiles(directory=STATIC))
    return app


@asynccontextmanager
async def serving(runtime: Runtime, host: str, port: int) -> AsyncIterator[FastAPI]:
    """Serve for the length of the block. On leaving it, finish the HTTP requests in progress."""
    app = create_app(runtime)
    stopping = "This API is stopping, and could not finish. Send it again."
    cut_off = problems.problem(503, stopping, {})
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(server.listen(host, port, "The API"))
        await stack.enter_async_context(runtime.processes.joined("api"))
        await stack.enter_async_context(indexing(runtime.temporal))
        await stack.enter_async_context(runtime.watcher.running())
        await stack.enter_async_context(_taking_clicks(app, runtime))
        async with server.serving(app, listener, runtime.watcher.close, cut_off):
            yield app


@asynccontextmanager
async def _taking_clicks(app: FastAPI, runtime: Runtime) -> AsyncIterator[None]:
    """Accept Slack's clicks, but only once the config has a channel.

    Slack's libraries are slow to import, so a server with no channels never loads them.
    """
    has_channels = asyncio.Event()
    runtime.on_reload.append(lambda: has_channels.set() if runtime.config.channels else None)

    async def begin() -> None:
        from sayso.api.callbacks import slack_http, slack_socket

        app.include_router(slack_http.router)
        await stack.enter_async_context(slack_socket.connected(runtime))

    async def begin_later() -> None:
        await has_channels.wait()
        await asyncio.to_thread(import_module, "sayso.api.callbacks.slack_socket")
        await begin()

    async with AsyncExitStack() as stack:
        await (
            begin()
            if runtime.config.channels
            else stack.enter_async_context(in_background(begin_later()))
        )
        yield


async def _not_found(request: Request, error: Exception) -> Response:
    if "text/html" in request.headers.get("accept", "") and not request.url.path.startswith("/v1"):
        return error_page(404, "There is no page at this address.")
    return problems.problem_for(error)
