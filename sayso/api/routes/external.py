"""The routes for external requests, from agents that run outside Sayso."""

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
    responses={
        200: {
            "model": OpenedRequest,
            "description": "The same `id` and body were sent before, or it was joined.",
        }
    },
)
async def open_request(runtime: RuntimeDep, caller: Caller, body: NewRequest) -> Response:
    """Ask about a call, or ask a question, for an agent that runs outside Sayso.

    The request is already `approved` or `rejected` if policy settles it.

    A 409 means that the `id` belongs to another body or opener. With `may_ask: false`, a call that
    would ask, and that no grant covers, gets a 409 with the code `would_ask`.

    A 503 means that no worker opened the request, or that Temporal is down. If the problem has a
    `request_id`, Temporal holds the request and a worker will open it: send it again with that
    `id`, or with `join` as before.
    """
    opening = external.Opening(runtime, caller, body)
    request = await opening.open()
    return OpenedRequest.of(request, 201 if opening.created else 200)


@router.post("/requests/{id}/claim", response_model=Approved)
async def claim(runtime: RuntimeDep, caller: Caller, id: str, body: NewClaim) -> Response:
    """Claim an approved call, and get its real arguments. Make the call only after this succeeds.

    Only the request's opener may claim, only once, and within its rules' `claim_within` of the
    approval: an hour by default. For an edit that was queued, that counts from the edit's arrival.
    Policy is checked again. A refusal is a 409 with one of these codes:

    - `unapproved`: the request is not approved. A stricter rule may just have made it pending
      again, so wait and claim again.
    - `edited`: other arguments were approved, and the problem's `arguments` has them. The approval
      is not spent.
    - `spent`: another claim came first, or the outcome has been reported. If the call succeeded and
      its result was reported whole, the problem has that `result`. Use it, and make no call.
    - `denied`: a deny rule has been added since.
    - `withdrawn`: the opener withdrew the request.
    - `lapsed`: the time has passed, or policy had allowed the call and now asks. Open a new
      request.
    """
    return Approved.of(await external.claim(runtime, caller, id, body))


@router.post("/requests/{id}/outcome", response_model=Request)
async def report(runtime: RuntimeDep, caller: Caller, id: str, body: Report) -> Response:
    """Report the outcome of a claimed call.

    The first outcome stands: the same one again gets 200, and another gets a 409 with the code
    `reported`. Before a claim, the code is `unclaimed`.

    A claim with no outcome after an hour is recorded as `unknown`, until the real outcome comes. An
    approval that is not claimed in time is recorded as `skipped`.
    """
    return Request.of(await external.report(runtime, caller, id, body))


@router.post("/requests/{id}/withdraw", response_model=Request)
async def withdraw(runtime: RuntimeDep, caller: Caller, id: str) -> Response:
    """Withdraw a request that is pending, or approved and not yet claimed. Only its opener may.

    The call can then never be claimed, and a pending request becomes `cancelled`. Sending this
    again is safe. A 409 has the code `spent` after a claim, and `settled` after a rejection, an
    answer or an expiry.
    """
    request = await external.withdraw(runtime, caller, id)
    return Request.of(request, 200)
