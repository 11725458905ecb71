"""Reading timelines, and following them."""

from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any

from sayso.core.errors import Invalid
from sayso.core.people.principals import Principal
from sayso.core.runs.run import Cursor, Event, Page, Run
from sayso.ledger.db.paging import BAD_CURSOR
from sayso.runtime.runtime import Runtime
from sayso.services.request_reads import find_request
from sayso.services.runs import get_run


async def of_run(
    runtime: Runtime, viewer: Principal, id: str, limit: int, cursor: Cursor, wait: float = 0
) -> Page[Event]:
    """Read a page of a run's timeline, waiting up to `wait` seconds if the page is empty."""
    await get_run(runtime, viewer, id)
    read = partial(_page, runtime, viewer, limit, cursor, run_id=id)
    return await runtime.watcher.until(id, read, bool, wait)


async def latest_of_run(
    runtime: Runtime, viewer: Principal, run: Run, limit: int, cursor: Cursor
) -> Page[Event]:
    """Read the end of a run's timeline, oldest first. The page's cursor leads to earlier events.

    `run` must have been read for this viewer.
    """
    before, seen = _event_id(cursor or "0", BAD_CURSOR), list[Event]()
    while len(seen) <= limit:
        found = await runtime.ledger.events.latest(run.id, limit + 1, before)
        seen += await runtime.ledger.visible_events.for_viewer(viewer, found)
        if len(found) <= limit:
            break
        before = found[-1].id
    earlier = str(seen[limit - 1].id) if len(seen) > limit else None
    return Page(items=seen[:limit][::-1], next_cursor=earlier)


async def of_request(
    runtime: Runtime, viewer: Principal, id: str, limit: int, cursor: Cursor
) -> Page[Event]:
    await find_request(runtime, viewer, id)
    return await _page(runtime, viewer, limit, cursor, request_id=id)


async def _page(
    runtime: Runtime, viewer: Principal, limit: int, cursor: Cursor, **of: Any
) -> Page[Event]:
    after, seen = _event_id(cursor or "0", BAD_CURSOR), list[Event]()
    while len(seen) <= limit:
        found = await runtime.ledger.events.list(after=after, limit=limit + 1, **of)
        seen += await runtime.ledger.visible_events.for_viewer(viewer, found)
        if len(found) <= limit:
            break
        after = found[-1].id
    more = str(seen[limit - 1].id) if len(seen) > limit else None
    return Page(items=seen[:limit], next_cursor=more)


async def resume_point(runtime: Runtime, last_event_id: str | None) -> int:
    """Return the id that a stream starts after: the one given, or else the newest."""
    if last_event_id:
        return _event_id(last_event_id, "Last-Event-ID: not an event's id.")
    return await runtime.ledger.events.last_id()


async def follow(
    runtime: Runtime, viewer: Callable[[], Awaitable[Principal]], after: int
) -> AsyncIterator[list[Event]]:
    """Yield batches of the events that the viewer may see, until the viewer's rights change.

    `viewer` authenticates the caller again for each batch. While nothing happens, an empty batch is
    yielded at regular intervals.
    """
    first = await viewer()
    with runtime.watcher.feed(first, after) as feed:
        while not runtime.watcher.closing:
            events = await feed.take()
            seen = await runtime.ledger.visible_events.for_viewer(first, events) if events else []
            # Check after reading, so that no event from after a revocation is sent.
            if await viewer() != first:
                return
            if seen or not events:
                yield seen


def _event_id(text: str, fault: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise Invalid(fault)
    return int(text)
