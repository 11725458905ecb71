"""The inbox's lists: requests that wait for this person, all pending, and all settled."""

from typing import Any, get_args

from fastapi import Response

from sayso.core.errors import Invalid
from sayso.core.requests.state import RequestStatus
from sayso.web.pages.batch import MOST_TICKED
from sayso.web.routing import PageDep, page_router

router = page_router()

_SETTLED_STATUSES = [status for status in get_args(RequestStatus) if status != "pending"]


@router.get("/")
async def inbox(
    ctx: PageDep,
    status: str = "",
    agent: str = "",
    tool: str = "",
    q: str = "",
    cursor: str = "",
) -> Response:
    me, inbox = ctx.person, ctx.runtime.ledger.inbox
    filters: dict[str, Any] = {"agent": agent, "tool": tool, "q": q.strip(), "cursor": cursor}
    if not status:
        tab, page = "mine", await inbox.waiting(me, ctx.now, **filters)
    elif status == "pending":
        tab, page = status, await ctx.runtime.ledger.requests.list(me, status="pending", **filters)
    elif status in ("settled", *_SETTLED_STATUSES):
        outcome = status if status in _SETTLED_STATUSES else None
        tab, page = "settled", await inbox.settled(me, status=outcome, **filters)
    else:
        known = ", ".join(["pending", "settled", *_SETTLED_STATUSES])
        raise Invalid(f"There is no status {status!r}. Use {known}.")
    agents, tools = await inbox.names(me)
    whole = not (status or any(filters.values()) or page.next_cursor)
    return await ctx.render(
        "inbox.html",
        waiting=len(page.items) if whole else None,
        tab=tab,
        queued=await ctx.queued(*page.items),
        most_ticked=MOST_TICKED,
        complete=tab != "settled" and not (any(filters.values()) or page.next_cursor),
        rows=[(request, ctx.can(request)) for request in page.items],
        next_cursor=page.next_cursor,
        status=status,
        endings=_SETTLED_STATUSES,
        filters=filters,
        filtered=bool(agent or tool or q.strip() or status in _SETTLED_STATUSES),
        agents=sorted({*agents, *(request.agent for request in page.items), agent} - {""}),
        tools=sorted({*tools, *(request.tool or "" for request in page.items), tool} - {""}),
    )
