"""Sending a form's decision, and putting what came of it into words."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import ValidationError

from sayso.api.deciding import decide
from sayso.api.inbox import sessions
from sayso.api.inbox.formatting import listed
from sayso.api.inbox.visits import Visit, address
from sayso.core import machine
from sayso.core.base import explain
from sayso.core.decisions import BODIES, Action
from sayso.core.errors import Invalid, SaysoError
from sayso.core.ids import derive
from sayso.core.requests import Request


@dataclass(frozen=True)
class Notice:
    kind: Literal["accepted", "ended", "queued", "refused"]
    """An accepted rejection is `ended`, so that no "no" is ever drawn like a "yes"."""
    title: str
    detail: str = ""


@dataclass(frozen=True)
class Sent:
    notice: Notice
    address: str
    """The request's page, which will go on telling how this decision stands."""


async def send(visit: Visit, request_id: str, action: Action, seen: str, **fields: Any) -> Sent:
    """`seen` is the revision that the form showed. Raises what the JSON API would answer."""
    if not (seen.isascii() and seen.isdigit() and len(seen) < 10 and visit.form.get("nonce")):
        raise Invalid("The form is incomplete. Open the page again.")
    # The same form with the same content is one decision, however often it is sent.
    id = derive("dec", visit.form["nonce"], request_id, action, seen, fields)
    try:
        body = BODIES[action].model_validate({**fields, "revision": int(seen), "decision_id": id})
    except ValidationError as error:
        raise Invalid(explain(error), code="invalid") from None
    decided = await decide(visit.api, request_id, visit.person, body, "inbox")
    notice = _accepted(visit, id, action, decided.request) if decided.confirmed else _queued(visit)
    proof = sessions.sign(visit.secret, f"{request_id} {id}")
    return Sent(notice, address(f"/requests/{request_id}", sent=f"{id}.{proof}"))


async def follow_up(visit: Visit, request_id: str) -> Notice | None:
    """How the decision named in the address stands now. Only the ledger can say "approved"."""
    id, _, proof = visit.query.get("sent", "").partition(".")
    if not sessions.same(proof, sessions.sign(visit.secret, f"{request_id} {id}")):
        return None
    request, receipt = await visit.api.ledger.requests.with_receipt(
        request_id, visit.person.name, id
    )
    assert request
    if receipt and not receipt.refusal:
        return _accepted(visit, id, receipt.action, request)
    if not receipt and request.pending:
        return _queued(visit)
    refusal = (receipt and receipt.refusal) or machine.already_settled(request)
    return _refused(visit, refusal.code, refusal.message, request)


def refused(visit: Visit, error: SaysoError, request: Request) -> Notice:
    if error.status == 503:
        detail = f"{error} It is safe to send it again."
        return Notice("refused", "Your decision may not have arrived", detail)
    return _refused(visit, error.extra.get("code", ""), str(error), request)


def _refused(visit: Visit, code: str, message: str, request: Request) -> Notice:
    if code == "stale":
        detail = "Your decision was about an earlier revision, so it was not counted."
        return Notice("refused", "This request changed. Look again", detail)
    if code != "settled":
        return Notice("refused", "Your decision was not accepted", message)
    if request.settled_by == visit.person.name:
        return Notice("refused", "You had already decided this", message)
    title = "Someone else decided first" if request.settled_by else "Too late"
    return Notice("refused", title, f"{message} Your decision was not counted.")


def _accepted(visit: Visit, id: str, action: Action, request: Request) -> Notice:
    if action == "reply":
        return Notice("accepted", "Reply sent", "The agent has your answer.")
    if action == "reject":
        title = "Declined" if request.kind == "question" else "Rejected"
        stops = request.stop_run and request.run_id
        return Notice("ended", title, "The run stops." if stops else "The agent is told.")
    mine = (vote for vote in request.decisions if (vote.id, vote.by) == (id, visit.person.name))
    if any(vote.revision != request.revision for vote in mine):
        detail = f"That cleared your vote, and the request is now {request.outcome}."
        return Notice("refused", "This request changed after you approved it", detail)
    if request.status == "approved":
        return Notice("accepted", "Approved", "The call may go ahead.")
    if not request.pending:
        return Notice("refused", "It was not approved", f"It ended as {request.outcome}.")
    needs = listed((rule.name for rule in request.unmet), "and")
    return Notice("accepted", "Your vote was counted", f"It still waits for others, under {needs}.")


def _queued(visit: Visit) -> Notice:
    cause = "has confirmed it yet" if visit.api.runtime.fleet.has_worker else "is running"
    detail = (
        "Your decision is stored and has not taken effect. "
        "A worker will judge it by the time at which you sent it."
    )
    return Notice("queued", f"Queued: no worker {cause}", detail)
