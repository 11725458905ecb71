"""The routes about the caller: who they are, and their deputy."""

from fastapi import Response

from sayso.api.replies import Principal
from sayso.api.routing import Caller, v1_router
from sayso.core.people.principals import NewAway
from sayso.runtime.http.depends import RuntimeDep
from sayso.services import away

router = v1_router("people")


@router.get("/me", response_model=Principal)
async def me(runtime: RuntimeDep, caller: Caller) -> Response:
    """Return the token's person or service, with their groups and who stands in for whom."""
    return Principal.of((await runtime.people.fresh()).principal(caller.name) or caller)


@router.put("/me/away", response_model=Principal)
async def go_away(runtime: RuntimeDep, caller: Caller, body: NewAway) -> Response:
    """Name a deputy, who may vote for the caller from now until `until`, at most 365 days away.

    That includes requests that are already waiting. It applies to rules with `delegation`.
    """
    return Principal.of(await away.go_away(runtime, caller, body))


@router.delete("/me/away", response_model=Principal)
async def come_back(runtime: RuntimeDep, caller: Caller) -> Response:
    """End the caller's absence, if there is one."""
    return Principal.of(await away.come_back(runtime, caller))
