"""The routes that read timelines, and the stream of events."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import Header, Request, Response
from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event

from sayso.api.auth import authenticate
from sayso.api.event_streams import described, event_stream
from sayso.api.replies import Event, Page
from sayso.api.routing import Caller, Cursor, Limit, Wait, v1_router
from sayso.core.errors import SaysoError
from sayso.runtime.http.depends import RuntimeDep
from sayso.services import events

router = v1_router("events")


@router.get("/runs/{id}/events", response_model=Page[Event])
async def run_events(
    runtime: RuntimeDep,
    caller: Caller,
    id: str,
    wait: Wait = 0,
    limit: Limit = 500,
    cursor: Cursor = None,
) -> Response:
    """Read a run's timeline, oldest first.

    To follow the timeline, pass the last event's id as `cursor`, with `wait`. The reply then comes
    as soon as there is a later event.
    """
    return Page[Event].of(await events.of_run(runtime, caller, id, limit, cursor, wait))


@router.get("/requests/{id}/events", response_model=Page[Event])
async def request_events(
    runtime: RuntimeDep, caller: Caller, id: str, limit: Limit = 500, cursor: Cursor = None
) -> Response:
    """Read the events that concern one request, oldest first."""
    return Page[Event].of(await events.of_request(runtime, caller, id, limit, cursor))


@router.get("/events", response_class=Response, responses=described(Event))
async def stream_events(
    runtime: RuntimeDep,
    request: Request,
    last_event_id: Annotated[
        str | None, Header(description="Start after the event with this id.")
    ] = None,
) -> Response:
    """Stream the events that the caller may see as server-sent events, starting from now.

    Each `data` is one `Event`. Events come once each, in the order of their ids, and none is
    dropped for a slow reader. A comment line comes every 15 s while nothing happens. For a run that
    the caller is first asked about later, the events come from that point on.

    The stream ends if the API stops or cannot reach the ledger: connect again with `Last-Event-ID`.
    A stream that had no event sends a bare `id` as it ends, for that purpose. If the caller's token
    is revoked or the caller is removed, no later event is sent, and the stream ends within 15 s.

    The inbox's cookie is accepted in place of a token.
    """
    after = await events.resume_point(runtime, last_event_id)

    async def messages() -> AsyncIterator[bytes]:
        yield format_sse_event(retry=1000)
        can_resume = bool(last_event_id)
        # An outage or a revoked token ends the stream. The client learns which as it reconnects.
        with suppress(SaysoError):
            async for batch in events.follow(runtime, lambda: authenticate(request), after):
                if not batch:
                    yield KEEPALIVE_COMMENT
                for event in batch:
                    data = Event.model_validate(event).model_dump_json()
                    yield format_sse_event(data_str=data, id=str(event.id))
                    can_resume = True
        # With no id to resume from, the client would miss the events before it reconnects.
        if not can_resume:
            yield format_sse_event(id=str(after))

    return event_stream(messages())
