"""The page that lists grants and revokes them."""

from fastapi import Response

from sayso.core.wording.statements import Statement
from sayso.services.grants import list_grants, revoke_grant
from sayso.web.routing import PageDep, address, page_router, redirect

router = page_router()


@router.get("/grants")
async def grants(ctx: PageDep, cursor: str = "", revoked: str = "") -> Response:
    me, notice = ctx.person, None
    gone = await ctx.runtime.ledger.grants.get(revoked, ctx.now) if revoked else None
    if gone and gone.status == "revoked" and (me.admin or gone.by == me.name):
        notice = Statement("accepted", "Revoked", f"{gone.by} no longer allows {gone.bounds}.")
    page = await list_grants(ctx.runtime, me, cursor=cursor, revoked=True)
    return await ctx.render("grants.html", page=page, cursor=cursor, notice=notice)


@router.post("/grants")
async def revoke(ctx: PageDep) -> Response:
    grant = await revoke_grant(ctx.runtime, ctx.person, ctx.typed("id"))
    return redirect(address("/grants", revoked=grant.id))
