"""Committing a decision, and reporting its effect to the voter."""

import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from sayso.core.errors import Conflict, NotFound, Unavailable
from sayso.core.limits import CALL_SECONDS
from sayso.core.people.end_users import acting_for
from sayso.core.people.principals import Principal
from sayso.core.requests import machine
from sayso.core.requests.decisions import Body, Decision, Reassignment, Receipt
from sayso.core.requests.state import Reassigned, Request
from sayso.core.runs import timeline
from sayso.core.wording import statements
from sayso.core.wording.statements import Statement
from sayso.runtime import deciding
from sayso.runtime.runtime import Runtime
from sayso.services.refusals import error_of, forbidden
from sayso.services.request_reads import await_call
from sayso.services.starts import note_if_no_worker

CONFIRM_SECONDS = 3
_RECHECK_SECONDS = 0.25

_Found = tuple[Request, Receipt | None, bool]
"""A request, the receipt of a decision on it, and whether that decision is still queued."""


class DecisionIdTaken(Conflict):
    """The voter has sent another decision under the same id."""


@dataclass(frozen=True)
class Decided:
    """A decision that was accepted or queued, with the request as it is afterwards."""

    request: Request
    confirmed: bool
    """False if the decision is an edit or a form's answer that still waits for a worker's check."""
    vote: Decision | None
    has_worker: bool
    moved: Reassigned | None = None

    def statement(self, *, results: bool = True) -> Statement:
        """Word the effect for the voter. `results` is as for `statements.of_call`."""
        if not self.confirmed:
            return statements.queued(has_worker=self.has_worker)
        if self.moved:
            return statements.of_reassignment(self.moved)
        return statements.of_decision(self.request, self.vote, results=results)


async def decide(
    runtime: Runtime, request_id: str, voter: Principal, body: Body, via: str
) -> Decided:
    """Commit a decision, and then signal its workflow.

    If a worker must still check the decision, or a decider must still answer, wait up to
    `CONFIRM_SECONDS` for that. Only the database's clock decides whether the decision came before
    the deadline. A refusal raises an error, whose `extra` has the refusal's `code` and the
    request's status.
    """
    body = body.but(decision_id=body.decision_id or f"dec_{uuid.uuid4().hex}")
    if not isinstance(body, Reassignment):
        voter, body = acting_for(voter, body.end_user), body.but(end_user=None)
    via = voter.service or via
    sent, judged = await deciding.commit(runtime, request_id, voter, body, via)
    receipt, read = judged.receipt, partial(_read, runtime, request_id, voter, sent.id)
    if receipt.refusal and receipt.refusal.code == "ineligible":
        raise await forbidden(runtime, request_id, voter, receipt.refusal)
    if receipt.fingerprint != sent.fingerprint:
        raise DecisionIdTaken(f"{voter.name} has used the id {sent.id!r} for another decision.")
    await runtime.courier.flush(judged.state.workflow_id)
    found = await read()
    if receipt.refusal:
        raise error_of(receipt.refusal, found[0], voter)
    if not _is_final(found) and await runtime.processes.finds_worker(_hosted(found[0])):
        found = await runtime.watcher.until(
            request_id, read, _is_final, CONFIRM_SECONDS, recheck=_RECHECK_SECONDS
        )
    request, _, is_queued = found
    if is_queued or (request.status == "approved" and request.run_id):
        event = (
            timeline.signal_queued(voter.name, sent.action) if is_queued else timeline.RUN_DELAYED
        )
        await note_if_no_worker(runtime, event, request.agent, request.run_id, request.id)
    return _decided(runtime, voter, *found)


async def look_up(runtime: Runtime, request_id: str, voter: Principal, decision_id: str) -> Decided:
    """Report on a decision that was sent earlier, returning or raising as `decide` does."""
    return _decided(runtime, voter, *await _read(runtime, request_id, voter, decision_id))


async def with_its_call(runtime: Runtime, decided: Decided) -> Decided:
    """Wait briefly for an approved call to end, and return `decided` with the latest request.

    Use this for a reply to the voter that cannot be updated later, so that it can give the call's
    outcome.
    """
    with suppress(Unavailable):
        request = await await_call(runtime, decided.request, CALL_SECONDS)
        return replace(decided, request=request)
    return decided


async def _read(runtime: Runtime, id: str, voter: Principal, decision_id: str) -> _Found:
    request, receipt, is_queued = await runtime.ledger.requests.with_receipt(
        id, voter.name, decision_id, voter
    )
    if request is None:
        raise deciding.no_such_request(id)
    return request, receipt, is_queued


def _decided(
    runtime: Runtime, voter: Principal, request: Request, receipt: Receipt | None, is_queued: bool
) -> Decided:
    if receipt is None:
        if not request.pending:
            raise error_of(machine.already_settled(request), request)
        raise NotFound("That decision was not recorded. Send it again.", code="unrecorded")
    if receipt.refusal:
        raise error_of(receipt.refusal, request, voter)
    key = receipt.by, receipt.decision_id
    vote, moved = request.decision(*key), request.reassignment(*key)
    return Decided(request, not is_queued, vote, runtime.processes.serves(_hosted(request)), moved)


def _hosted(request: Request) -> str | None:
    """Name the request's agent, unless that runs outside Sayso."""
    return request.agent if request.run_id else None


def _is_final(found: _Found) -> bool:
    """Tell whether a decision's effect is known: it is not queued, nor waiting for a decider."""
    request, receipt, is_queued = found
    waits_for_decider = request.pending and any(rule.held for rule in request.rules)
    return not is_queued and (not waits_for_decider or bool(receipt and receipt.refusal))
