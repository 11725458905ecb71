from fastapi import Response

from sayso.api.replies import Principal
from sayso.api.routing import Caller, v1_router

router = v1_router("people")


@router.get("/me", response_model=Principal)
async def me(caller: Caller) -> Response:
    """Tell whose token this is, with their present groups."""
    return Principal.of(caller)
