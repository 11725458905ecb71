"""Wiring: the inbox's pages and files."""

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles

from sayso.api.inbox.pages import batch, editing, grants, lists, overview, request, runs, sign_in
from sayso.api.inbox.rendering import STATIC
from sayso.api.inbox.visits import error_page
from sayso.api.problems import problem_for


def install(app: FastAPI) -> None:
    for module in (sign_in, lists, request, editing, batch, runs, grants, overview):
        app.include_router(module.router)
    app.mount("/static", StaticFiles(directory=STATIC))
    app.add_exception_handler(404, _not_found)


async def _not_found(request: Request, error: Exception) -> Response:
    if "text/html" in request.headers.get("accept", "") and not request.url.path.startswith("/v1"):
        return error_page(404, "There is no page at this address.")
    return problem_for(error)
