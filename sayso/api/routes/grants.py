from fastapi import Response

from sayso.api.context import ApiDep
from sayso.api.granting import list_grants, revoke_grant
from sayso.api.routing import Caller, Limit, reply, v1_router
from sayso.core.grants import Grant
from sayso.core.runs import Page

router = v1_router("grants")


@router.get("/grants", response_model=Page[Grant])
async def grants(
    api: ApiDep, caller: Caller, limit: Limit = 50, cursor: str | None = None
) -> Response:
    """The caller's unrevoked grants, or everyone's for an admin."""
    return reply(await list_grants(api, caller, limit, cursor))


@router.delete("/grants/{id}", response_model=Grant)
async def revoke(api: ApiDep, caller: Caller, id: str) -> Response:
    return reply(await revoke_grant(api, caller, id))
