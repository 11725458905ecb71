from fastapi import Response

from sayso.api.replies import Approved, OpenedRequest, Request
from sayso.api.routing import Caller, v1_router
from sayso.core.calls.external import NewClaim, NewRequest, Report
from sayso.runtime.http.depends import RuntimeDep
from sayso.services import external

router = v1_router("external requests")


@router.post(
    "/requests",
    status_code=201,
    response_model=OpenedRequest,
    responses={200: {"model": OpenedRequest, "description": "Opened earlier, or joined"}},
)
async def open_request(runtime: RuntimeDep, caller: Caller, body: NewRequest) -> Response:
    """Ask about a call, or ask a question, for an agent that runs elsewhere.

    It is already `approved` or `rejected` if policy settles it.
    """
    opening = external.Opening(runtime, caller, body)
    request = await opening.open()
    return OpenedRequest.of(request, 201 if opening.created else 200)


@router.post("/requests/{id}/claim", response_model=Approved)
async def claim(runtime: RuntimeDep, caller: Caller, id: str, body: NewClaim) -> Response:
    """Spend an approval and get the real arguments: for the opener, once, within an hour."""
    return Approved.of(await external.claim(runtime, caller, id, body))


@router.post("/requests/{id}/outcome", response_model=Request)
async def outcome(runtime: RuntimeDep, caller: Caller, id: str, body: Report) -> Response:
    """Record what a claimed call did. Sending the same outcome again is safe."""
    return Request.of(await external.report(runtime, caller, id, body))


@router.post(
    "/requests/{id}/withdraw",
    response_model=Request,
)
async def withdraw(runtime: RuntimeDep, caller: Caller, id: str) -> Response:
    """Take a request back, so that its call can never be claimed: for the opener."""
    request = await external.withdraw(runtime, caller, id)
    return Request.of(request, 200)
