"""The route that streams one run."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import Header, Request, Response
from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event

from sayso.api import replies
from sayso.api.auth import authenticate
from sayso.api.event_streams import described, event_stream
from sayso.api.replies import ReplyBody
from sayso.api.routing import CallerOrEndUser, v1_router
from sayso.core.errors import SaysoError
from sayso.core.masking.masks import Masked
from sayso.core.requests.state import CallProgress
from sayso.runtime.http.depends import RuntimeDep
from sayso.services import streams
from sayso.services.runs import get_run
from sayso.services.streams import CaughtUp, Heard, Item, Place

router = v1_router("runs")


class TextEvent(ReplyBody):
    """The event `text`: more of the agent's words."""

    step: int
    """The turn that the words belong to, from 0."""
    text: Masked
    """The next words, masked. Add them to that turn's words so far."""


class ResetEvent(ReplyBody):
    """The event `reset`: a turn's words so far are void, as when the turn is retried."""

    step: int
    """The turn whose words to drop."""


class CallEvent(ReplyBody):
    """The event `call`: a call has been made, has started or has ended."""

    id: str
    """The call's id."""
    tool: str | None
    """The tool's name."""
    status: CallProgress
    """As a request's `call_status`."""


class RequestEvent(ReplyBody):
    """The event `request`: a request of the run or of a sub-agent has opened or changed."""

    id: str
    """The request's id, or another that stands for it if the caller may not see the request."""
    pending: bool
    """Whether it waits for people."""
    request: replies.Request | None
    """The request as it is now, or null if the caller may not see it."""


class EndEvent(ReplyBody):
    """The event `end`, which is the last."""

    run: replies.Run
    """The run as it ended."""


EVENTS: dict[str, type[ReplyBody]] = {
    "text": TextEvent,
    "reset": ResetEvent,
    "call": CallEvent,
    "request": RequestEvent,
    "end": EndEvent,
}


@router.get("/runs/{id}/stream", response_class=Response, responses=described(*EVENTS.values()))
async def stream_run(
    runtime: RuntimeDep,
    request: Request,
    caller: CallerOrEndUser,
    id: str,
    last_event_id: Annotated[
        str | None, Header(description="Go on after the event with this id.")
    ] = None,
) -> Response:
    """Stream a run from its start, as the events `text`, `reset`, `call`, `request` and `end`.

    Words come as the model writes them. If the stream breaks before `end`, connect again with
    `Last-Event-ID`, and no word is lost or repeated. Leaving cancels nothing.

    An end user, or a reviewer who did not start the run, gets `call` only for calls whose requests
    they see. The inbox's cookie is accepted in place of a token.
    """
    place = Place.of(last_event_id)
    await get_run(runtime, caller, id)

    async def messages() -> AsyncIterator[bytes]:
        yield format_sse_event(retry=1000)
        # An outage or a revoked token ends the stream. The client learns which as it reconnects.
        with suppress(SaysoError):
            async for items in streams.follow(runtime, lambda: authenticate(request), id, place):
                yield b"".join(map(_encoded, items)) or KEEPALIVE_COMMENT

    return event_stream(messages())


def _encoded(item: Item) -> bytes:
    event, place = item
    if isinstance(event, Heard | CaughtUp):
        return b""
    data = EVENTS[event.event].model_validate(event).model_dump_json()
    return format_sse_event(data_str=data, event=event.event, id=str(place))
