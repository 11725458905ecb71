from fastapi import Response

from sayso.api import outside
from sayso.api.context import ApiDep
from sayso.api.routing import Caller, reply, v1_router
from sayso.core.outside import Approved, NewClaim, NewRequest, OpenedRequest, Report
from sayso.core.requests import Request

router = v1_router("outside calls")


@router.post(
    "/requests",
    status_code=201,
    response_model=OpenedRequest,
    responses={200: {"model": OpenedRequest, "description": "Opened earlier, or joined"}},
)
async def open_request(api: ApiDep, caller: Caller, body: NewRequest) -> Response:
    """Ask about a call, or ask a question, for an agent that runs elsewhere.

    It is already `approved` or `rejected` if policy settles it.
    """
    opening = outside.Opening(api, caller, body)
    request = await opening.open()
    return reply(request, 201 if opening.created else 200)


@router.post("/requests/{id}/claim", response_model=Approved)
async def claim(api: ApiDep, caller: Caller, id: str, body: NewClaim) -> Response:
    """Spend an approval and get the real arguments: for the opener, once, within an hour."""
    return reply(await outside.claim(api, caller, id, body.claim_id))


@router.post("/requests/{id}/outcome", response_model=Request)
async def outcome(api: ApiDep, caller: Caller, id: str, body: Report) -> Response:
    """Record what a claimed call did. Sending the same outcome again is safe."""
    return reply(await outside.report(api, caller, id, body))
