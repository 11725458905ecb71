from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import Header, Request, Response
from fastapi.responses import StreamingResponse

from sayso.api.auth import authenticate
from sayso.api.context import Api, ApiDep
from sayso.api.feed import EVERYTHING, pause
from sayso.api.routing import Caller, Limit, Wait, reply, v1_router
from sayso.core.errors import Invalid, SaysoError
from sayso.core.runs import Event, Page
from sayso.ledger.paging import BAD_CURSOR

router = v1_router("events")

_KEEP_ALIVE_SECONDS = 15
_BATCH = 200


@router.get("/runs/{id}/events", response_model=Page[Event])
async def run_events(
    api: ApiDep,
    caller: Caller,
    id: str,
    wait: Wait = 0,
    limit: Limit = 500,
    cursor: str | None = None,
) -> Response:
    """A run's timeline, oldest first. An event's id serves as a `cursor`, to follow a run."""
    await api.run(id, caller)
    return await _timeline(api, id, None, wait, limit, cursor)


@router.get("/requests/{id}/events", response_model=Page[Event])
async def request_events(
    api: ApiDep, caller: Caller, id: str, limit: Limit = 500, cursor: str | None = None
) -> Response:
    """A request's part of its run's timeline, or a lone request's own."""
    await api.request(id, caller)
    return await _timeline(api, None, id, 0, limit, cursor)


async def _timeline(
    api: Api,
    run_id: str | None,
    request_id: str | None,
    wait: float,
    limit: int,
    cursor: str | None,
) -> Response:
    after = _event_id(cursor or "0", BAD_CURSOR)

    async def read() -> list[Event]:
        events = api.ledger.events
        return await events.list(run_id=run_id, request_id=request_id, after=after, limit=limit + 1)

    found = await api.feed.until(run_id or EVERYTHING, read, bool, wait)
    more = str(found[limit - 1].id) if len(found) > limit else None
    return reply(Page(items=found[:limit], next_cursor=more))


@router.get(
    "/events",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}},
)
async def stream(
    api: ApiDep, request: Request, last_event_id: Annotated[str | None, Header()] = None
) -> Response:
    """Server-sent events: all that the caller may see, from now or from `Last-Event-ID`."""
    if last_event_id:
        after = _event_id(last_event_id, "Last-Event-ID: not an event's id.")
    else:
        after = await api.ledger.events.last_id()
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(_follow(api, request, after), 200, headers, "text/event-stream")


async def _follow(api: Api, request: Request, after: int) -> AsyncIterator[str]:
    yield "retry: 1000\n\n"
    # An outage or a revoked credential ends the stream. Reconnecting then tells which.
    with api.feed.watching(EVERYTHING) as news, suppress(SaysoError):
        while not api.feed.closing:
            viewer = await authenticate(request)
            newest = await api.ledger.events.last_id()
            events = await api.ledger.events.list(viewer, after=after, limit=_BATCH)
            yield "".join(f"id: {e.id}\ndata: {e.model_dump_json()}\n\n" for e in events) or ":\n\n"
            after = events[-1].id if events else after
            if len(events) < _BATCH:
                after = max(after, newest)
                await pause(news, _KEEP_ALIVE_SECONDS)


def _event_id(text: str, fault: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise Invalid(fault)
    return int(text)
