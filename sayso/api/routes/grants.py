"""The routes that list and revoke grants."""

from typing import Annotated

from fastapi import Query, Response

from sayso.api.replies import Grant, Page
from sayso.api.routing import Caller, Cursor, Limit, v1_router
from sayso.runtime.http.depends import RuntimeDep
from sayso.services import grants

router = v1_router("grants")


@router.get("/grants", response_model=Page[Grant])
async def list_grants(
    runtime: RuntimeDep,
    caller: Caller,
    limit: Limit = 50,
    cursor: Cursor = None,
    revoked: Annotated[bool, Query(description="List revoked grants too.")] = False,
) -> Response:
    """List the caller's grants, or everyone's for an admin."""
    return Page[Grant].of(await grants.list_grants(runtime, caller, limit, cursor, revoked=revoked))


@router.delete("/grants/{id}", response_model=Grant)
async def revoke_grant(runtime: RuntimeDep, caller: Caller, id: str) -> Response:
    """Revoke a grant, so that the calls it covered ask again. Only its giver or an admin may."""
    return Grant.of(await grants.revoke_grant(runtime, caller, id))
