"""The HTTP server: the JSON API, the channels' callbacks and the inbox, on one port."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles

from sayso.api import problems
from sayso.api.bodies import BodyLimit
from sayso.api.callbacks import confirmation, webhook
from sayso.api.routes import events, external, grants, operations, people, requests, runs
from sayso.runtime import http
from sayso.runtime.attributes import indexing
from sayso.runtime.runtime import Runtime
from sayso.web.pages import batch, edit, lists, overview, reference, sign_in
from sayso.web.pages import grants as grants_page
from sayso.web.pages import request as request_page
from sayso.web.pages import runs as runs_page
from sayso.web.rendering import STATIC
from sayso.web.routing import error_page


def create_app(runtime: Runtime) -> FastAPI:
    app = FastAPI(title="Sayso", version=version("sayso"), docs_url=None, redoc_url=None)
    app.state.runtime = runtime
    app.add_middleware(BodyLimit)
    problems.install(app)
    app.add_exception_handler(404, _not_found)
    routes = (requests, external, runs, events, grants, people, operations, webhook, confirmation)
    pages = (sign_in, lists, request_page, edit, batch, runs_page, grants_page, overview)
    for module in (*routes, *pages, reference):
        app.include_router(module.router)
    app.mount("/static", StaticFiles(directory=STATIC))
    return app


@asynccontextmanager
async def serving(runtime: Runtime, host: str, port: int) -> AsyncIterator[FastAPI]:
    """Accept connections for the length of the block, and then answer the open requests."""
    app = create_app(runtime)
    stopping = "This API is stopping, and could not finish. Send it again."
    cut_off = problems.problem(503, stopping, {})
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(http.listen(host, port, "The API"))
        await stack.enter_async_context(runtime.processes.joined("api"))
        await stack.enter_async_context(indexing(runtime.temporal))
        await stack.enter_async_context(runtime.watcher.running())
        if runtime.config.channels:  # Slack's libraries are slow to import.
            from sayso.api.callbacks import slack_http, slack_socket

            app.include_router(slack_http.router)
            await stack.enter_async_context(slack_socket.connected(runtime))
        async with http.serving(app, listener, runtime.watcher.close, cut_off):
            yield app


async def _not_found(request: Request, error: Exception) -> Response:
    if "text/html" in request.headers.get("accept", "") and not request.url.path.startswith("/v1"):
        return error_page(404, "There is no page at this address.")
    return problems.problem_for(error)
