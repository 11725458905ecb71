"""A request's conversation, as someone who sees that request may read it.

The caller of each function checks who sees the request.
"""

import re

from sayso.core.errors import Invalid
from sayso.core.people.principals import Principal
from sayso.core.requests.state import Request
from sayso.core.runs.run import Cursor, Page
from sayso.core.runs.transcript import Message
from sayso.ledger.db.paging import BAD_CURSOR
from sayso.runtime.runtime import Runtime

_SINCE = "since."


async def conversation_of(
    runtime: Runtime, viewer: Principal, request: Request, limit: int, cursor: Cursor = None
) -> Page[Message]:
    """Read what people have sent since the request's call, and then what led to it."""
    if cursor and not cursor.startswith(_SINCE):
        return await conversation_before(runtime, viewer, request, limit, cursor)
    left = cursor.removeprefix(_SINCE) if cursor else None
    if left is not None and not re.fullmatch("[0-9]{1,9}", left):
        raise Invalid(BAD_CURSOR)
    since = (await sent_since(runtime, viewer, request))[: int(left) if left else None][::-1]
    if len(since) >= limit:
        return Page(items=since[:limit], next_cursor=f"{_SINCE}{len(since) - limit}")
    before = await conversation_before(runtime, viewer, request, limit - len(since))
    return Page(items=[*since, *before.items], next_cursor=before.next_cursor)


async def sent_since(runtime: Runtime, viewer: Principal, request: Request) -> list[Message]:
    """List the messages that the agent had not read when it made the call, oldest first.

    They may take back what the agent acted on, so a reviewer must see them.
    """
    calls, evidence = await _calls(runtime, viewer, request), runtime.ledger.evidence
    return [message for each in calls for message in await evidence.sent_since(*each)]


async def conversation_before(
    runtime: Runtime, viewer: Principal, request: Request, limit: int, cursor: Cursor = None
) -> Page[Message]:
    """Read back from the turn that made a request's call."""
    if not (starts := await _calls(runtime, viewer, request)):
        return Page(items=[])
    ledger = runtime.ledger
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


async def _calls(runtime: Runtime, viewer: Principal, request: Request) -> list[tuple[str, str]]:
    """List the request's run and call, and then those that gave a sub-agent its task.

    A sub-agent's conversation leads on into a run above only for a viewer who may open that run.
    """
    if request.run_id is None or request.erased_at:
        return []
    own, evidence = (request.run_id, request.call_id), runtime.ledger.evidence
    return [own, *(await evidence.calls_above(request.run_id, viewer) if request.above else ())]
