"""Errors as RFC 9457 problem documents."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, Literal, NotRequired

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from typing_extensions import TypedDict

from sayso.core.base import JsonObject
from sayso.core.errors import SaysoError
from sayso.core.json.exact import write_json
from sayso.core.requests.state import RequestStatus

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
    413: "The body is over its limit, which is 1 MiB unless it holds files, or one of its fields "
    "is over a limit of its own.",
    422: "The body or a parameter is invalid, or has a name that the route does not know.",
    500: "Sayso failed unexpectedly. The API's log has the cause.",
    503: "The ledger or Temporal cannot be used at present. A change may or may not have been "
    "made, so send it again with the same id.",
}
"""What each error status means, for the OpenAPI document and the reference."""


Code = Literal[
    "cancelling",
    "damaged",
    "denied",
    "edited",
    "ended",
    "erased",
    "full",
    "id_taken",
    "ineligible",
    "invalid",
    "key_missing",
    "lapsed",
    "malformed",
    "open",
    "reported",
    "settled",
    "spent",
    "stale",
    "unapproved",
    "unclaimed",
    "unknown",
    "unrecorded",
    "untrusted",
    "used",
    "withdrawn",
    "would_ask",
]


class ProblemField(TypedDict):
    """What is wrong with one field."""

    field: str
    """The dotted path of the field or parameter, or `body` for the body as a whole."""
    message: str
    """The fault, in words."""


class Problem(TypedDict):
    """An error, as an RFC 9457 problem document."""

    type: Literal["about:blank"]
    """Always `about:blank`."""
    title: str
    """The name of the HTTP status."""
    status: int
    """The HTTP status."""
    detail: str
    """The cause, in words for a person."""
    code: NotRequired[Code]
    """The cause, for programs, where the status alone does not tell it. Each route's description
    explains its own codes. On any route, `erased` means that the run or request was erased, and
    `key_missing` or `damaged` that stored content cannot be decrypted.

    A refused decision may be `settled`, `stale`, `ineligible` (the caller has no vote), `invalid`,
    `unknown` (there is no such request) or `unrecorded` (send it again). `malformed` and
    `untrusted` repeat the refusal of a signal that had the same `decision_id`.
    """
    errors: NotRequired[list[ProblemField]]
    """The first 20 fields that are at fault."""
    request_id: NotRequired[str]
    """The request that a callback is about, or that Temporal holds after a 503."""
    request_status: NotRequired[RequestStatus]
    """For a refused decision, claim or withdrawal: the request's present status."""
    settled_by: NotRequired[str | None]
    """For a refused decision or withdrawal: who settled the request."""
    revision: NotRequired[int]
    """For a refused decision or withdrawal: the request's present revision."""
    arguments: NotRequired[JsonObject]
    """With `edited`: the arguments that were approved."""
    result: NotRequired[Any]
    """With `spent`, for a claim: what the call returned, if that was reported whole."""
    known_agents: NotRequired[list[str]]
    """For an unknown agent: those that the caller may start."""
    top_run_id: NotRequired[str]
    """With `ended`, for a sub-agent's run: the top run of those that it worked for."""


def problem(
    status: int, detail: str, extra: Mapping[str, Any], headers: Mapping[str, str] | None = None
) -> Response:
    title = HTTPStatus(status).phrase
    document = Problem(type="about:blank", title=title, status=status, detail=detail)
    body = write_json({**extra, **document})
    return Response(body, status, headers or _HEADERS.get(status), MEDIA_TYPE)


def problem_for(error: Exception) -> Response:
    if isinstance(error, SaysoError):
        named = [{"field": f.field, "message": f.message} for f in error.faults[:20] if f.field]
        return problem(error.status, str(error), error.extra | ({"errors": named} if named else {}))
    if isinstance(error, HTTPException):
        return problem(error.status_code, str(error.detail), {}, error.headers)
    if isinstance(error, ClientDisconnect):
        return problem(400, "The body was cut short.", {})
    if isinstance(error, RequestValidationError):
        faults = [
            {"field": ".".join(map(str, fault["loc"][1:])) or "body", "message": _message(fault)}
            for fault in error.errors()
        ]
        detail = "; ".join(f"{fault['field']}: {fault['message']}" for fault in faults[:20])
        return problem(422, detail, {"errors": faults[:20]})
    return problem(500, MEANINGS[500], {})


def _message(fault: Mapping[str, Any]) -> str:
    if fault["type"] == "extra_forbidden":
        return "there is no such field"
    return str(fault["msg"]).removeprefix("Value error, ")


def install(app: FastAPI) -> None:
    """Make the app answer every exception with a problem document."""

    async def handle(request: Request, error: Exception) -> Response:
        return problem_for(error)

    for kind in (SaysoError, HTTPException, RequestValidationError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, handle)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Describe a route's error replies, for its `responses`. Any route can give a 500 or a 503."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {
        status: {"description": MEANINGS[status], "content": content}
        | (with_headers(_HEADERS[status]) if status in _HEADERS else {})
        for status in (*statuses, 500, 503)
    }


def with_headers(headers: Mapping[str, str]) -> dict[str, Any]:
    """Describe the headers that a reply always has, for an entry of a route's `responses`."""
    return {
        "headers": {
            name: {"required": True, "schema": {"type": "string", "enum": [value]}}
            for name, value in headers.items()
        }
    }
