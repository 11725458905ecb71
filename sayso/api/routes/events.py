from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, Header, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from sayso.api.auth import authenticate
from sayso.api.replies import Event, Page
from sayso.api.routing import Caller, Limit, Wait, v1_router
from sayso.core.errors import SaysoError
from sayso.core.runs import Cursor
from sayso.runtime.depends import RuntimeDep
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
    """Read a run's timeline, oldest first. To follow it, pass an event's id as `cursor`."""
    return Page[Event].of(await events.of_run(runtime, caller, id, limit, cursor, wait))


@router.get("/requests/{id}/events", response_model=Page[Event])
async def request_events(
    runtime: RuntimeDep, caller: Caller, id: str, limit: Limit = 500, cursor: Cursor = None
) -> Response:
    """Read a request's part of its run's timeline, or an external request's own."""
    return Page[Event].of(await events.of_request(runtime, caller, id, limit, cursor))


async def _after(
    runtime: RuntimeDep, response: Response, last_event_id: Annotated[str | None, Header()] = None
) -> int:
    """Find where to start. As a dependency it can fail before the stream has sent its status."""
    response.headers["Cache-Control"] = "no-store"
    return await events.resume_point(runtime, last_event_id)


@router.get("/events", response_class=EventSourceResponse)
async def stream(
    runtime: RuntimeDep, request: Request, after: Annotated[int, Depends(_after)]
) -> AsyncIterator[ServerSentEvent]:
    """Stream the events that the caller may see, from now or from `Last-Event-ID`."""
    yield ServerSentEvent(retry=1000)
    # An outage or a revoked credential ends the stream. Reconnecting then tells which.
    with suppress(SaysoError):
        async for event in events.follow(runtime, lambda: authenticate(request), after):
            yield ServerSentEvent(id=str(event.id), data=Event.model_validate(event))
