"""Errors as RFC 9457 problem documents."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from sayso.core.errors import SaysoError
from sayso.core.json.exact import write_json

MEDIA_TYPE = "application/problem+json"
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
MEANINGS = {
    401: "The token is missing, unknown or revoked.",
    403: "The caller may not do this. For a decision, the caller is not an approver of the "
    "request, which a service never is.",
    404: "There is no such thing, or the caller may not see it.",
    409: "The present state forbids this. `detail` says why, and `code` may name the cause. For a "
    "decision, `code` is `settled` (already settled, or past its deadline) or `stale` (the request "
    "has a newer revision).",
    413: "The body is over 1 MiB, or one of its fields is over a limit of its own.",
    422: "The body or a parameter is invalid, or has a name that the route does not know.",
    503: "The ledger or Temporal cannot be used at present. A change may or may not have been "
    "made, so send it again with the same id.",
}
"""What each error status means, for the OpenAPI document and the reference."""


class Problem(BaseModel, extra="allow"):
    """An error, as an RFC 9457 problem document.

    Some problems also have a `code` for programs to test. Where fields are at fault, `errors` may
    list each `field` and its `message`.
    """

    type: str = "about:blank"
    """Always `about:blank`."""
    title: str
    """The name of the HTTP status."""
    status: int
    """The HTTP status."""
    detail: str
    """The cause, in words for a person."""


def problem(
    status: int, detail: str, extra: Mapping[str, Any], headers: Mapping[str, str] | None = None
) -> Response:
    document = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    body = write_json({**extra, **document.model_dump()})
    return Response(body, status, headers or _HEADERS.get(status), MEDIA_TYPE)


def problem_for(error: Exception) -> Response:
    if isinstance(error, SaysoError):
        named = [{"field": f.field, "message": f.message} for f in error.faults[:20] if f.field]
        return problem(error.status, str(error), error.extra | ({"errors": named} if named else {}))
    if isinstance(error, HTTPException):
        return problem(error.status_code, str(error.detail), {}, error.headers)
    if isinstance(error, RequestValidationError):
        faults = [
            {"field": ".".join(map(str, fault["loc"][1:])) or "body", "message": _message(fault)}
            for fault in error.errors()
        ]
        detail = "; ".join(f"{fault['field']}: {fault['message']}" for fault in faults[:20])
        return problem(422, detail, {"errors": faults[:20]})
    return problem(500, "Sayso failed unexpectedly. The API's log has the cause.", {})


def _message(fault: Mapping[str, Any]) -> str:
    if fault["type"] == "extra_forbidden":
        return "there is no such field"
    return str(fault["msg"]).removeprefix("Value error, ")


def install(app: FastAPI) -> None:
    """Make the app answer every exception with a problem document."""

    async def handle(request: Request, error: Exception) -> Response:
        return problem_for(error)

    for kind in (SaysoError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, handle)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Describe a route's error replies, for its `responses`."""
    content = {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
    return {code: {"description": MEANINGS[code], "content": content} for code in statuses}
