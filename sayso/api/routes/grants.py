from fastapi import Response

from sayso.api.replies import Grant, Page
from sayso.api.routing import Caller, Limit, v1_router
from sayso.core.runs.run import Cursor
from sayso.runtime.http.depends import RuntimeDep
from sayso.services.grants import list_grants, revoke_grant

router = v1_router("grants")


@router.get("/grants", response_model=Page[Grant])
async def grants(
    runtime: RuntimeDep,
    caller: Caller,
    limit: Limit = 50,
    cursor: Cursor = None,
    revoked: bool = False,
) -> Response:
    """List the caller's grants, or everyone's for an admin. `revoked` adds the revoked ones."""
    return Page[Grant].of(await list_grants(runtime, caller, limit, cursor, revoked=revoked))


@router.delete("/grants/{id}", response_model=Grant)
async def revoke(runtime: RuntimeDep, caller: Caller, id: str) -> Response:
    return Grant.of(await revoke_grant(runtime, caller, id))
