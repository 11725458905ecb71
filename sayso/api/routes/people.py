from fastapi import Response

from sayso.api.routing import Caller, reply, v1_router
from sayso.core.people import Principal

router = v1_router("people")


@router.get("/me", response_model=Principal)
async def me(caller: Caller) -> Response:
    """Whose token this is, with their present groups."""
    return reply(caller)
