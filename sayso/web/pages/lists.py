"""The inbox's lists: requests that wait for this person, all pending, and all settled."""

from dataclasses import replace

from fastapi import Response

from sayso.web.pages.batch import MOST_TICKED
from sayso.web.places import SETTLED_STATUSES, Place
from sayso.web.routing import PageDep, page_router, redirect

router = page_router()


@router.get("/")
async def inbox(ctx: PageDep, cursor: str = "") -> Response:
    place = replace(Place.of(ctx), run="")
    page = await place.read(ctx, cursor=cursor)
    # Someone who comes back from a request gets the page that it was on, with the focus on its row
    # or the next.
    here = next((request for request in page if not place.precedes(request)), None)
    if place.position and page.next_cursor and not (here or cursor):
        return redirect(place.link("/", cursor=place.cursor_from_here))
    agents, tools = await ctx.runtime.ledger.inbox.names(ctx.person)
    complete = place.tab != "settled" and not (place.is_filtered or cursor or page.next_cursor)
    return await ctx.render(
        "inbox.html",
        waiting=len(page.items) if complete and place.tab == "mine" else None,
        place=replace(place, near=""),
        focused=place.position and (here or next(reversed(page.items), None)),
        queued=await ctx.queued(*page.items),
        most_ticked=MOST_TICKED,
        complete=complete,
        rows=[(request, ctx.can(request)) for request in page.items],
        cursor=cursor,
        next_cursor=page.next_cursor,
        endings=SETTLED_STATUSES,
        agents=sorted({*agents, *(request.agent for request in page), place.agent} - {""}),
        tools=sorted({*tools, *(request.tool or "" for request in page), place.tool} - {""}),
    )
