"""Adding the inbox's pages and files to the application."""

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from sayso.web.pages import batch, edit, grants, lists, overview, request, runs, sign_in
from sayso.web.rendering import STATIC


def install(app: FastAPI) -> None:
    for module in (sign_in, lists, request, edit, batch, runs, grants, overview):
        app.include_router(module.router)
    app.mount("/static", StaticFiles(directory=STATIC))
