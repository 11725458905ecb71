"""The conversation that led to a request's call, as someone who sees that request may read it."""

from sayso.core.errors import Invalid
from sayso.core.people.principals import Principal
from sayso.core.requests.state import Request
from sayso.core.runs.run import Cursor, Page
from sayso.core.runs.transcript import Message
from sayso.ledger.db.paging import BAD_CURSOR
from sayso.runtime.runtime import Runtime


async def conversation_before(
    runtime: Runtime, viewer: Principal, request: Request, limit: int, cursor: Cursor = None
) -> Page[Message]:
    """Read back from the turn that made a request's call. The caller checks who sees the request.

    A sub-agent's conversation begins with its task. It leads on into the run that gave the task
    only for a viewer who may open that run.
    """
    if request.run_id is None or request.erased_at:
        return Page(items=[])
    ledger, starts = runtime.ledger, [(request.run_id, request.call_id)]
    starts += await ledger.evidence.calls_above(request.run_id, viewer) if request.above else []
    written, _, within = (cursor or "0").partition(".")
    if written not in map(str, range(len(starts))):
        raise Invalid(BAD_CURSOR)
    level, found = int(written), list[Message]()
    while level < len(starts) and len(found) < limit:
        run_id, call_id = starts[level]
        room = limit - len(found)
        page = await ledger.transcripts.newest_first(run_id, room, within or None, call_id)
        found += await ledger.evidence.readable(page.items, call_id, viewer)
        level, within = (level, page.next_cursor) if page.next_cursor else (level + 1, "")
        if found and within:
            break
    return Page(items=found, next_cursor=f"{level}.{within}" if level < len(starts) else None)
