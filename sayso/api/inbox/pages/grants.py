"""Grants, and revoking one."""

from fastapi import Response

from sayso.api.granting import list_grants, revoke_grant
from sayso.api.inbox.sending import Notice
from sayso.api.inbox.visits import VisitDep, address, page_router, redirect

router = page_router()


@router.get("/grants")
async def grants(visit: VisitDep, cursor: str = "", revoked: str = "") -> Response:
    me, notice = visit.person, None
    gone = await visit.api.ledger.grants.get(revoked, visit.now) if revoked else None
    if gone and gone.status == "revoked" and (me.admin or gone.by == me.name):
        notice = Notice("accepted", "Revoked", f"{gone.by} no longer allows {gone.bounds}.")
    page = await list_grants(visit.api, me, cursor=cursor)
    return await visit.page("grants.html", page=page, cursor=cursor, notice=notice)


@router.post("/grants")
async def revoke(visit: VisitDep) -> Response:
    grant = await revoke_grant(visit.api, visit.person, visit.typed("id"))
    return redirect(address("/grants", revoked=grant.id))
