"""Sending a decision, and learning what the workflow made of it. Every way to decide ends here."""

import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from temporalio.service import RPCError

from sayso.core import machine, outcomes, timeline
from sayso.core.base import JsonObject
from sayso.core.decisions import (
    Approval,
    Body,
    Decision,
    Envelope,
    Reassignment,
    Receipt,
    Refusal,
    Reply,
    Signal,
    action_of,
)
from sayso.core.erasure import was_erased
from sayso.core.errors import Conflict, Fault, Forbidden, Invalid, NotFound, Unavailable
from sayso.core.form_values import check_answer
from sayso.core.ids import digest
from sayso.core.limits import CALL_SECONDS, check_json
from sayso.core.outcomes import Statement
from sayso.core.people import Principal
from sayso.core.reassigning import leavers, reassign
from sayso.core.requests import Reassigned, Request, RequestState
from sayso.core.roster import Roster
from sayso.core.text import listed
from sayso.runtime.background import wait_for_event
from sayso.runtime.clients import SIGNAL_ID
from sayso.runtime.runtime import Runtime
from sayso.services.grants import fault_of_condition
from sayso.services.refusals import being_cancelled, error_of
from sayso.services.requests import await_call
from sayso.services.sign_in import must_sign_in_again
from sayso.services.starts import note_if_no_worker

CONFIRM_SECONDS = 3
_RECHECK_SECONDS = 0.25

_Found = tuple[Request, Receipt | None]


class DecisionIdTaken(Conflict):
    """The voter has sent another decision under the same id."""


@dataclass(frozen=True)
class Decided:
    request: Request
    confirmed: bool
    """False means that Temporal has stored it and no worker has judged it yet."""
    vote: Decision | None
    has_worker: bool
    moved: Reassigned | None = None

    def statement(self, *, results: bool = True) -> Statement:
        """Say it to the voter. `results` is as for `outcomes.of_call`."""
        if not self.confirmed:
            return outcomes.queued(has_worker=self.has_worker)
        if self.moved:
            return outcomes.of_reassignment(self.moved)
        return outcomes.of_decision(self.request, self.vote, results=results)


async def decide(
    runtime: Runtime, request_id: str, voter: Principal, body: Body, via: str
) -> Decided:
    """Signal the request's workflow, and wait a moment for its receipt.

    A refusal is raised, with its `code` and with how the request stands in the error's `extra`.
    """
    arrived = await runtime.now()
    decision_id = body.decision_id or f"dec_{uuid.uuid4().hex}"
    read = partial(_read, runtime, request_id, voter, decision_id)
    request, receipt = await read()
    if runtime.config.policy.delegates or runtime.roster.mapped:
        voter = await _as_of_now(runtime, voter, machine.escalate(request, arrived))
    if voter.role == "service":
        raise Forbidden(f"{voter.name} is a service, and only people decide.", code="ineligible")
    if not (voter.admin and isinstance(body, Reassignment)):
        _refuse_inherited_seat(runtime.roster, request, voter)
    if isinstance(body, Reassignment):
        body = _by_name(runtime.roster, request, body)
    edit = body.arguments if isinstance(body, Approval) else None
    envelope = Envelope(
        request_id=request_id,
        by=voter.name,
        role=voter.role,
        groups=voter.groups,
        aliases=voter.aliases or None,
        stands_for=voter.stands_for or None,
        at=arrived,
        via=via,
        arguments_ref=None if edit is None else runtime.ledger.values.ref(edit),
    )
    # An edit goes by way of the ledger, which keeps its size and its secrets out of history.
    body = body.but(arguments=None) if isinstance(body, Approval) and edit is not None else body
    signal = Signal(envelope=envelope, body=body.but(decision_id=decision_id))

    if receipt is None:
        try:
            if isinstance(body, Reassignment):
                _refuse_reassignment(runtime.roster, request, signal, voter)
            else:
                _refuse_early(request, signal, voter, edit)
        except Forbidden as error:
            if await runtime.ledger.requests.get(request_id, voter):
                raise
            unseen = f"{voter.name} is not an approver of this request."
            raise Forbidden(unseen, code=error.code) from None
        if edit is not None:
            await runtime.ledger.values.put(edit, request.workflow_id)
        request, receipt = await _send_and_confirm(runtime, request, signal, read)

    # Release 0.1.0 referred to an edit by its plain digest.
    as_released = signal.but(envelope=envelope.but(arguments_ref=digest(edit))) if edit else signal
    same = signal.fingerprint(), as_released.fingerprint()
    if receipt and request.erased_at:  # Its receipt has lost what would tell a repeat.
        raise was_erased(request.workflow_id)
    if receipt and receipt.fingerprint not in same:
        raise DecisionIdTaken(f"{voter.name} has used the id {decision_id!r} for another decision.")
    if receipt is None and request.pending:
        queued = timeline.signal_queued(voter.name, action_of(body))
        await note_if_no_worker(runtime, queued, request.run_id, request.id)
    return _outcome(runtime, request, receipt)


async def look_up(runtime: Runtime, request_id: str, voter: Principal, decision_id: str) -> Decided:
    """Return or raise what `decide` would by now, for a decision that was sent earlier."""
    return _outcome(runtime, *await _read(runtime, request_id, voter, decision_id))


async def with_its_call(runtime: Runtime, decided: Decided) -> Decided:
    """Give an approved call a moment to end, for a reply that cannot be updated afterwards."""
    with suppress(Unavailable):
        request = await await_call(runtime, decided.request, CALL_SECONDS)
        return replace(decided, request=request)
    return decided


async def _as_of_now(runtime: Runtime, voter: Principal, state: RequestState) -> Principal:
    """Look a voter up again. Another process may just have ended an absence or a membership."""
    if voter.role != "person":
        return voter
    roster = await runtime.people.fresh()
    if (member := roster.people.get(voter.name)) is None:
        raise Forbidden(f"{voter.name} can no longer decide.", code="ineligible")
    person = roster.voter(voter.name)
    if person is None or (
        machine.eligible_rules(state, member) and not machine.eligible_rules(state, person)
    ):
        raise must_sign_in_again(runtime, voter.name)
    return person


def _refuse_inherited_seat(roster: Roster, request: Request, voter: Principal) -> None:
    """Refuse someone who holds a seat only because it was handed to their name's last holder."""
    handed = {moved.to: moved.at for moved in request.reassignments}
    holding = {name for rule in request.rules for name in rule.reassigned.values()}
    for name in holding & {voter.name, *(absent.name for absent in voter.stands_for)}:
        if (holder := roster.people.get(name)) and not holder.was(name, handed[name]):
            message = f"A seat was handed to an earlier {name}. An admin must reassign it first."
            raise Forbidden(message, code="ineligible")


def _by_name(roster: Roster, request: Request, body: Reassignment) -> Reassignment:
    holder = body.holder
    if holder and Principal(name=holder) not in leavers(request, roster):
        holder = roster.person(holder, "from").name
    return body.but(to=roster.person(body.to, "to").name, holder=holder)


async def _read(runtime: Runtime, id: str, voter: Principal, decision_id: str) -> _Found:
    request, receipt = await runtime.ledger.requests.with_receipt(id, voter.name, decision_id)
    if request is None:
        raise NotFound(f"There is no request {id!r}.", code="unknown")
    return request, receipt


def _outcome(runtime: Runtime, request: Request, receipt: Receipt | None) -> Decided:
    if receipt is None and request.pending:
        return Decided(request, False, None, runtime.processes.has_worker)
    if receipt is None or receipt.refusal:
        raise error_of((receipt and receipt.refusal) or machine.already_settled(request), request)
    vote = request.decision(receipt.by, receipt.decision_id)
    return Decided(request, True, vote, True, request.reassignment(receipt.by, receipt.decision_id))


def _is_judged(found: _Found) -> bool:
    """Tell whether the answer is final. A vote's fate may still hang on a decider."""
    request, receipt = found
    held = any(rule.held for rule in request.rules)
    return not request.pending or bool(receipt and (receipt.refusal or not held))


def _refuse_early(
    request: Request, signal: Signal, voter: Principal, edit: JsonObject | None
) -> None:
    """Refuse what the workflow surely would, so that it is refused even with no worker up.

    The deadline is never judged here, because an earlier decision may be waiting in Temporal.
    """
    assert signal.envelope.at
    decision = signal.decision(signal.envelope.at)
    state = machine.escalate(request, decision.at)
    # Someone who may not vote learns nothing of how it stands.
    unsettled = machine.check(state.but(status="pending"), decision, voter)
    if unsettled and unsettled.code == "ineligible":
        raise Forbidden(unsettled.message, code=unsettled.code)
    if refusal := machine.check(state, decision, voter):
        raise error_of(refusal, request)
    if request.cancel_requested_by:
        raise being_cancelled(request)
    if edit is not None:
        check_json(edit)
    if isinstance(reply := signal.body, Reply):
        if request.form:
            check_answer(request.form, reply.text)
        elif not (request.multiple or isinstance(reply.value, str | None)):
            advice = "This question is not a form. Send its `answer` as text."
            raise Invalid.of(Fault("string_type", "value", advice), code="invalid")
    if decision.grant and (fault := fault_of_condition(decision.grant.when, request, edit)):
        raise Invalid.of(Fault("condition", "grant.when", fault), code="invalid")


def _refuse_reassignment(roster: Roster, request: Request, signal: Signal, by: Principal) -> None:
    body, at = signal.body, signal.envelope.at
    assert at and isinstance(body, Reassignment)
    holder = roster.people.get(body.holder, Principal(name=body.holder)) if body.holder else by
    people = by, holder, roster.people[body.to]
    state = machine.escalate(request, at)
    if not (request.pending or by.admin or machine.eligible_rules(state, by)):
        raise Forbidden(f"{by.name} is not an approver of this request.", code="ineligible")
    if isinstance(judged := reassign(state, signal.decision(at), *people), Refusal):
        raise error_of(judged, request)
    if request.cancel_requested_by:
        raise being_cancelled(request)


async def _send_and_confirm(
    runtime: Runtime, request: Request, signal: Signal, read: Callable[[], Awaitable[_Found]]
) -> _Found:
    """Send the signal, and read how it was judged. With no receipt, it still waits in Temporal."""
    seconds = 0.0
    with runtime.watcher.watching(request.id) as news:
        if stored := await _send(runtime, request, signal):
            deadline = time.monotonic() + CONFIRM_SECONDS
            # A read at once would find nothing, and take CPU from the worker that is judging.
            await wait_for_event(news, _RECHECK_SECONDS)
            seconds = max(0, deadline - time.monotonic())
    request, receipt = await runtime.watcher.until(
        request.id, read, _is_judged, seconds, recheck=_RECHECK_SECONDS
    )
    if not (stored or receipt) and request.pending:
        gone = "This request's workflow has ended, so it cannot be decided."
        raise error_of(Refusal(code="settled", message=gone), request)
    return request, receipt


async def _send(runtime: Runtime, request: Request, signal: Signal) -> bool:
    """Signal the request's workflow, and return False if it has closed.

    Its id derives from the decision, so that sending it again adds nothing to the history.
    Temporal keeps that id in clear, so it is keyed.
    """
    same = [request.id, signal.envelope.by, signal.body.decision_id, signal.fingerprint()]
    once = {SIGNAL_ID: str(uuid.UUID(runtime.ledger.values.ref(same)[:32]))}
    try:
        async with runtime.temporal.calling() as client:
            await _require_workers_can_decode(runtime)
            workflow = client.get_workflow_handle(request.workflow_id)
            await workflow.signal(action_of(signal.body), signal.payload(), rpc_metadata=once)
    except RPCError:
        return False
    return True


async def _require_workers_can_decode(runtime: Runtime) -> None:
    """Hold a decision back while a worker is up that would take it for a malformed one.

    That worker's history of the run would then not replay on one that can read it.
    """
    temporal = runtime.temporal

    def cannot_decode() -> list[str]:
        workers = (each for each in runtime.processes.live if each.role == "worker")
        return [
            str(worker)
            for worker in workers
            if (temporal.keys and worker.keys is None)
            or (temporal.has_own_codec and not worker.has_own_codec)
        ]

    if cannot_decode():
        await runtime.processes.refresh()
    if names := cannot_decode():
        setting = "Temporal client" if temporal.has_own_codec else "SAYSO_ENCRYPTION_KEYS"
        raise Unavailable(
            f"The decision was not sent, because {listed(names, 'and')} could not decode it. Give "
            f"every worker this release and the API's {setting}, and send it again."
        )
