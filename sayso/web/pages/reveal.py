"""Revealing the values that were masked by a guess.

The POST only issues a ticket. The page that it redirects to spends the ticket, records the reveal
and shows the values, so Back, Reload or a copied URL shows nothing.
"""

from fastapi import Response
from starlette.datastructures import QueryParams

from sayso.core.wording import statements
from sayso.services.reveals import reveal
from sayso.web import decisions
from sayso.web.places import Place
from sayso.web.routing import PageContext, PageDep, page_router

router = page_router()

_TICKET = "reveal"
_TICKET_SECONDS = 60


@router.post("/requests/{id}/reveal")
async def ask(ctx: PageDep, id: str) -> Response:
    request, revision = await ctx.request(id), decisions.revision_in(ctx, "reveal")
    ticket = await ctx.runtime.ledger.links.create(_purpose(id), {}, _TICKET_SECONDS)
    # The ticket travels as a sent form, which only this person and browser can read.
    form = QueryParams(ticket=ticket, revision=str(revision))
    to = Place.of(ctx).link(f"/requests/{request.id}/reveal")
    return await ctx.with_form(form).send_back(None, to)


@router.get("/requests/{id}/reveal")
async def show(ctx: PageDep, id: str) -> Response:
    request, revealed, notice, status = await ctx.request(id), None, None, 200
    if await _spend_ticket(ctx, id):
        try:
            revealed = await reveal(
                ctx.runtime, id, ctx.person, decisions.revision_in(ctx), "inbox"
            )
        except decisions.REFUSALS as error:
            notice, status = (
                statements.Statement("refused", "Not revealed", str(error)),
                error.status,
            )
    return await ctx.render(
        "reveal.html",
        status,
        request=request,
        revealed=revealed,
        notice=notice,
        place=Place.of(ctx),
    )


def _purpose(id: str) -> str:
    return f"{_TICKET} {id}"


async def _spend_ticket(ctx: PageContext, id: str) -> bool:
    ticket = ctx.typed("ticket")
    return bool(ticket) and await ctx.runtime.ledger.links.spend(_purpose(id), ticket)
