"""The errors that refuse a decision. Each carries the request's status and revision."""

from sayso.core.base import JsonObject
from sayso.core.errors import Conflict, Fault, Forbidden, Invalid, NotFound, SaysoError
from sayso.core.people.principals import Principal
from sayso.core.requests import machine
from sayso.core.requests.decisions import Refusal
from sayso.core.requests.state import Request
from sayso.core.runs.withholding import without_notes
from sayso.runtime.runtime import Runtime

_ERRORS: dict[str, type[SaysoError]] = {
    "unknown": NotFound,
    "ineligible": Forbidden,
    "settled": Conflict,
    "stale": Conflict,
}


def error_of(refusal: Refusal, request: Request, voter: Principal | None = None) -> SaysoError:
    if voter and voter.end_user and refusal.code in ("settled", "stale"):
        return out_of_date(request)  # The refusal's own words may quote staff.
    faults = [Fault(refusal.code, *field) for field in refusal.fields.items()]
    kind = _ERRORS.get(refusal.code, Invalid)
    return kind(
        without_notes(refusal.message), faults=faults, code=refusal.code, **state_of(request)
    )


async def forbidden(
    runtime: Runtime, request_id: str, voter: Principal, refusal: Refusal
) -> Forbidden:
    """Make the error for an `ineligible` voter. Only someone who sees the request is told why."""
    is_seen = not voter.end_user and await runtime.ledger.requests.get(request_id, voter)
    unseen = f"{voter.name} is not an approver of this request."
    return Forbidden(refusal.message if is_seen else unseen, code="ineligible")


def state_of(request: Request) -> JsonObject:
    """Return the request's status, settler and revision, as members of a problem document."""
    settled = {"request_status": request.status, "settled_by": request.settled_by}
    return {**settled, "revision": request.revision}


def out_of_date(request: Request) -> SaysoError:
    """Make the error for a decision link or a button whose request has been settled or revised."""
    message = f"The request has changed, and is at revision {request.revision}. Look again."
    stale = Refusal(code="stale", message=message)
    refusal = stale if request.pending else machine.already_settled(request)
    return Conflict(refusal.message, code=refusal.code, request_id=request.id, **state_of(request))
