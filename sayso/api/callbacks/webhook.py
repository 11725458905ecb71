"""The `callback_url` of a webhook that can decide."""

from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import StrictBool, ValidationError

from sayso.api import replies
from sayso.api.body_parsing import read_json
from sayso.core.base import Input, JsonObject, explain
from sayso.core.errors import Invalid
from sayso.core.requests.decisions import Approval, Body, Note, Rejection, Reply
from sayso.core.wording.text import shorten
from sayso.runtime.http.depends import RuntimeDep
from sayso.services.links import open_link

router = APIRouter(include_in_schema=False)

_SHAPES = (
    'Send {"approved": true}, {"approved": false, "reason": "..."} or {"answer": "..."}. '
    'A form, or several choices, takes {"value": ...}.'
)


class _Callback(Input):
    approved: StrictBool | None = None
    reason: Note | None = None
    answer: str | None = None
    value: Any = None


@router.post("/callbacks/{secret}")
async def callback(runtime: RuntimeDep, secret: str, request: Request) -> Response:
    """Decide a request as a webhook channel. This is the `callback_url`, and needs no token.

    The body is one of these:

    - `{"approved": true}` approves. A `reason` beside it is kept as the comment.
    - `{"approved": false, "reason": "..."}` rejects, or declines a question.
    - `{"answer": "..."}` answers a question.
    - `{"value": ...}` fills in a form, or picks several choices.

    The reply is the `Request`, with 200 or 202 as for any decision. The URL is good for one
    decision on one revision, so a 409 has the code `used`, `stale` or `settled`. An unknown or
    revoked URL is a 404, and a channel that may not decide the request gets a 403. After a 422 or a
    503 the URL is still good.
    """
    link = await open_link(runtime, "callbacks", secret)
    decided = await link.use(_decision(read_json(await request.body())), "webhook")
    return replies.Request.of(decided.request, 200 if decided.confirmed else 202)


def _decision(fields: JsonObject) -> Body:
    try:
        match _Callback.model_validate(fields):
            case _Callback(approved=True, answer=None, value=None, reason=reason):
                return Approval(comment=reason)
            case _Callback(approved=False, answer=None, value=None, reason=reason):
                return Rejection(reason=reason)
            case _Callback(approved=None, answer=answer, value=value, reason=None):
                return Reply(answer=answer, value=value)
    except ValidationError as error:
        raise Invalid(f"{shorten(explain(error), 500)}. {_SHAPES}", code="invalid") from None
    raise Invalid(_SHAPES, code="invalid")
