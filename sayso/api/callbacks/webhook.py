"""The `callback_url` of a webhook that can decide."""

from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import Field, StrictBool, ValidationError

from sayso.api import replies
from sayso.api.body_parsing import read_json
from sayso.api.problems import documented
from sayso.api.routing import operation_id
from sayso.core.base import Input, JsonObject, explain
from sayso.core.errors import Invalid
from sayso.core.limits import MAX_OBSERVATION_CHARS
from sayso.core.requests.decisions import Approval, Body, Note, Rejection, Reply
from sayso.core.wording.text import shorten
from sayso.runtime.http.depends import RuntimeDep
from sayso.services.links import open_link

router = APIRouter(tags=["webhooks"], generate_unique_id_function=operation_id)

_SHAPES = (
    'Send {"approved": true}, {"approved": false, "reason": "..."} or {"answer": "..."}. '
    'A form, or several choices, takes {"value": ...}.'
)


class Callback(Input):
    """A webhook channel's decision. It has one of `approved`, `answer` and `value`."""

    approved: StrictBool | None = None
    """True approves. False rejects, or declines a question."""
    reason: Note | None = None
    """With `approved`: the approval's comment, or the rejection's reason."""
    answer: str | None = Field(None, max_length=MAX_OBSERVATION_CHARS)
    """The answer to a question."""
    value: Any = None
    """For a form, an object. For several choices, a list."""


# The route reads its body itself, so that it checks the link first.
_BODY = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Callback"}}}}
_QUEUED = {"model": replies.Request, "description": "A form is queued, and does not count yet."}


@router.post(
    "/callbacks/{secret}",
    response_model=replies.Request,
    responses={202: _QUEUED, **documented(403, 404, 409, 413, 422)},
    openapi_extra={"requestBody": _BODY},
)
async def callback(runtime: RuntimeDep, secret: str, request: Request) -> Response:
    """Decide a request as a webhook channel. This is the `callback_url`, and needs no token.

    The URL is good for one decision on one revision, so a 409 has the code `used`, `stale` or
    `settled`. An unknown or revoked URL is a 404, and a channel that may not decide the request
    gets a 403. After a 422 or a 503 the URL is still good.
    """
    link = await open_link(runtime, "callbacks", secret)
    decided = await link.use(_decision(read_json(await request.body())), "webhook")
    return replies.Request.of(decided.request, 200 if decided.confirmed else 202)


def _decision(fields: JsonObject) -> Body:
    try:
        match Callback.model_validate(fields):
            case Callback(approved=True, answer=None, value=None, reason=reason):
                return Approval(comment=reason)
            case Callback(approved=False, answer=None, value=None, reason=reason):
                return Rejection(reason=reason)
            case Callback(approved=None, answer=answer, value=value, reason=None):
                return Reply(answer=answer, value=value)
    except ValidationError as error:
        raise Invalid(f"{shorten(explain(error), 500)}. {_SHAPES}", code="invalid") from None
    raise Invalid(_SHAPES, code="invalid")
