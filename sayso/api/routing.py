"""What the routes under /v1 share: authentication, strict parsing, and common parameters."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.datastructures import MutableHeaders

from sayso.api.auth import authenticate
from sayso.api.body_parsing import read_json
from sayso.api.problems import documented
from sayso.core.errors import Forbidden, Invalid
from sayso.core.people.end_users import END_USER_HEADER
from sayso.core.people.principals import Principal
from sayso.core.wording.text import did_you_mean
from sayso.runtime.http.disconnects import disconnected

MAX_WAIT_SECONDS = 300
_WAITS = {"wait", "wait_call"}
_CLIENT_HAS_GONE = 499
TOKEN = HTTPBearer(description="A token from `sayso token create NAME`.", auto_error=False)
"""Only for the OpenAPI document. `authenticate` reads the token."""


class _JsonRequest(Request):
    """Gives FastAPI the body as `read_json` parsed it, so that FastAPI does not parse it again."""

    async def body(self) -> bytes:
        return await super().body() or b"{}"

    async def json(self) -> Any:
        return self.state.json


class _Route(APIRoute):
    """A route that authenticates its caller before it looks at parameters or the body."""

    takes_json = True

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known = {field.alias for field in self.dependant.query_params}
        for_end_users = any(d.call is _caller_or_end_user for d in self.dependant.dependencies)

        async def guarded(original: Request) -> Response:
            # A bare `curl -d` labels its JSON as a form. Accepting that opens no way for CSRF,
            # because no route here that changes anything accepts a cookie.
            if self.takes_json:
                MutableHeaders(scope=original.scope)["content-type"] = "application/json"
            request = _JsonRequest(original.scope, original.receive)
            request.state.caller = await authenticate(request)
            if request.state.caller.end_user and not for_end_users:
                raise Forbidden(f"{END_USER_HEADER}: an end user may not use this route.")
            # A misspelt filter would otherwise list everything.
            for name in request.query_params.keys() - known:
                raise Invalid(f"There is no parameter {name!r}.{did_you_mean(name, known)}")
            if self.takes_json and request.method in ("POST", "PUT"):
                request.state.json = read_json(await request.body())
            is_long_poll = request.query_params.keys() & _WAITS
            while True:
                roster = request.app.state.runtime.roster
                handling = handle(request)
                response = await (_unless_gone(request, handling) if is_long_poll else handling)
                if request.method != "GET" or request.app.state.runtime.roster is roster:
                    return response
                # The config changed during the read, which can be a long poll of minutes. If the
                # caller's groups or admin rights changed, read again with the new ones.
                before, request.state.caller = request.state.caller, await authenticate(request)
                if (before.groups, before.admin) == (
                    request.state.caller.groups,
                    request.state.caller.admin,
                ):
                    return response

        return guarded


class _FormRoute(_Route):
    takes_json = False


async def _unless_gone(request: Request, handling: Coroutine[Any, Any, Response]) -> Response:
    """Stop a long poll if its client disconnects. Uvicorn would let it run on for minutes."""
    reply, gone = asyncio.create_task(handling), asyncio.create_task(disconnected(request))
    try:
        await asyncio.wait((reply, gone), return_when=asyncio.FIRST_COMPLETED)
        return reply.result() if reply.done() else Response(status_code=_CLIENT_HAS_GONE)
    finally:
        reply.cancel()
        gone.cancel()


def operation_id(route: APIRoute) -> str:
    """Name an operation for its function. Generated clients use these names, so keep them."""
    return route.name


def v1_router(tag: str, *, takes_json: bool = True) -> APIRouter:
    return APIRouter(
        prefix="/v1",
        tags=[tag],
        route_class=_Route if takes_json else _FormRoute,
        generate_unique_id_function=operation_id,
        dependencies=[Depends(TOKEN)],
        responses=documented(401, 403, 404, 409, 413, 422),
    )


async def _caller(request: Request) -> Principal:
    caller: Principal = request.state.caller
    return caller


async def _caller_or_end_user(
    request: Request,
    sayso_end_user: Annotated[
        str | None,
        Header(
            alias=END_USER_HEADER,
            description="For a service with `end_users`: the customer for whom it relays this. The "
            "caller then has only that customer's rights.",
        ),
    ] = None,
) -> Principal:
    return await _caller(request)


Caller = Annotated[Principal, Depends(_caller)]
CallerOrEndUser = Annotated[Principal, Depends(_caller_or_end_user)]
"""Only a route that takes this serves end users. Any other refuses their header."""
Limit = Annotated[int, Query(ge=1, le=500, description="The most items to return.")]
Cursor = Annotated[str | None, Query(description="The `next_cursor` of the page before.")]
Wait = Annotated[
    float, Query(ge=0, le=MAX_WAIT_SECONDS, description="The most seconds to wait before replying.")
]
