from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import Header, Request, Response
from fastapi.sse import KEEPALIVE_COMMENT, EventSourceResponse, format_sse_event

from sayso.api.auth import authenticate
from sayso.api.replies import Event, Page
from sayso.api.routing import Caller, Limit, Wait, v1_router
from sayso.core.errors import SaysoError
from sayso.core.runs.run import Cursor
from sayso.runtime.http.depends import RuntimeDep
from sayso.services import events

router = v1_router("events")

_FIELDS = {"id": {"type": "string"}, "data": {"type": "string"}, "retry": {"type": "integer"}}
_STREAM = {"text/event-stream": {"itemSchema": {"type": "object", "properties": _FIELDS}}}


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


# If it were declared as FastAPI's kind of stream, each would have tasks and a timer of its own,
# which make idle ones costly.
@router.get("/events", response_class=Response, responses={200: {"content": _STREAM}})
async def stream(
    runtime: RuntimeDep, request: Request, last_event_id: Annotated[str | None, Header()] = None
) -> Response:
    """Stream the events that the caller may see, from now or from `Last-Event-ID`."""
    after = await events.resume_point(runtime, last_event_id)

    async def messages() -> AsyncIterator[bytes]:
        yield format_sse_event(retry=1000)
        can_resume = bool(last_event_id)
        # An outage or a revoked credential ends the stream. Reconnecting then tells which.
        with suppress(SaysoError):
            async for batch in events.follow(runtime, lambda: authenticate(request), after):
                if not batch:
                    yield KEEPALIVE_COMMENT
                for event in batch:
                    data = Event.model_validate(event).model_dump_json()
                    yield format_sse_event(data_str=data, id=str(event.id))
                    can_resume = True
        if not can_resume:  # The client would start again from then, and miss what came between.
            yield format_sse_event(id=str(after))

    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return EventSourceResponse(messages(), headers=headers)
