"""Committing decisions. Each is judged under its request's lock, and is final once committed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sayso.core.limits import MAX_QUEUED_DECISIONS
from sayso.core.requests import machine
from sayso.core.requests.decisions import Receipt, Refusal, Sent
from sayso.core.requests.state import Opinion, RequestState
from sayso.core.runs.erasure import was_erased
from sayso.core.wire import outbox
from sayso.core.wire.steps import Chore
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.requests import receipts, requests, settling
from sayso.ledger.requests.requests import Stored
from sayso.ledger.runs import owners


class Queue:
    """What a `Judge` returns for a decision that a worker must check first, such as an edit."""


Judge = Callable[[RequestState, Sent], RequestState | Refusal | Queue]
"""Says what a decision does to a request. It runs in the transaction, so it does no I/O."""

_REQUEST = requests.STORED.add_columns(receipts.RECEIPT.scalar_subquery().label("receipt"))
_FULL = Refusal(
    code="invalid",
    message=f"{MAX_QUEUED_DECISIONS} decisions on this request already wait for a worker.",
)


@dataclass(frozen=True)
class Judged:
    """A request's state after a decision, with the decision's receipt."""

    state: RequestState
    receipt: Receipt
    """The decision's receipt or, if its id had been used already, the earlier decision's."""


def commit(tx: Tx, sent: Sent, judge: Judge, *, signal: bool) -> Judged | None:
    """Judge a decision, and store what it changes. None if there is no such request.

    With `signal`, the request's workflow is told. A refusal is returned, and not stored.
    """
    owners.lock_for_request(tx, sent.request_id)
    row = tx.first(_REQUEST, id=sent.request_id, by=sent.by, decision_id=sent.id)
    if row is None:
        return None
    stored, sent = requests.stored_of(row), sent.but(at=sent.at or tx.clock)
    assert sent.at
    earlier = row.receipt and Receipt.model_validate_json(row.receipt)
    if earlier and not earlier.fingerprint and owners.is_erased(tx, stored.state.workflow_id):
        # Erasure removed the fingerprint, so a retry cannot be told from a new decision.
        raise was_erased(stored.state.workflow_id)
    if earlier and (earlier.fingerprint == sent.fingerprint or not earlier.refusal):
        return Judged(stored.state, earlier)

    before = stored.state
    stored = settling.change(tx, stored, machine.catch_up(before, sent.at))
    judged = judge(stored.state, sent)
    if isinstance(judged, Queue) and stored.state.queued >= MAX_QUEUED_DECISIONS:
        judged = _FULL
    if isinstance(judged, Refusal):
        if signal and stored.state != before:
            tx.send(outbox.wake(before.workflow_id, before.id))
        return Judged(stored.state, sent.receipt(judged))
    if isinstance(judged, Queue):
        judged = stored.state.but(queued=stored.state.queued + 1)
        receipts.put(tx, sent.receipt(), queued=sent)
    else:
        receipts.put(tx, sent.receipt())
    if signal and judged != before:
        tx.send(outbox.decided(judged, sent.action, sent.by))
    return Judged(settling.change(tx, stored, judged).state, sent.receipt())


def _locked(tx: Tx, request_id: str) -> Stored | None:
    owners.lock_for_request(tx, request_id)
    return requests.read(tx, request_id)


class Decisions(Store):
    @writes
    def commit(self, tx: Tx, sent: Sent, judge: Judge, *, signal: bool = True) -> Judged | None:
        return commit(tx, sent, judge, signal=signal)

    @writes
    def refuse(self, tx: Tx, receipt: Receipt, workflow_id: str) -> None:
        """Record a refused signal on the timeline of the workflow that got it, once."""
        receipts.note_refusal(tx, receipt.but(at=tx.clock), workflow_id)

    @reads
    def first_queued(self, tx: Tx, request_id: str) -> Sent | None:
        return next(iter(receipts.queued(tx, request_id)), None)

    @writes
    def judge_queued(
        self, tx: Tx, sent: Sent, judge: Callable[[RequestState, Sent], RequestState | Refusal]
    ) -> None:
        """Judge a queued decision as of the time when it arrived, unless it has been judged."""
        stored = _locked(tx, sent.request_id)
        if stored is None or not receipts.is_queued(tx, sent):
            return
        state = stored.state.but(queued=stored.state.queued - 1)
        judged = judge(state, sent)
        if isinstance(judged, Refusal):
            receipts.refuse_queued(tx, sent, judged, state)
        else:
            receipts.put(tx, sent.receipt())
            state = judged
        settling.catch_up(tx, settling.change(tx, stored, state))

    @writes
    def advise(self, tx: Tx, chore: Chore, opinions: Sequence[Opinion]) -> None:
        """Record deciders' opinions on the revision that they were asked about."""
        if stored := _locked(tx, chore.request_id):
            stored = settling.catch_up(tx, stored)
            advised = machine.advise(stored.state, chore.rule, chore.revision, opinions, tx.clock)
            settling.catch_up(tx, settling.change(tx, stored, advised))
