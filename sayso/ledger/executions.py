"""The execution claim: the row that makes one approval at most one execution."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from sayso.core import ids, timeline
from sayso.core.endings import Ending, Result
from sayso.core.executed import (
    ApprovalOutdated,
    CallEnded,
    Delegated,
    Executed,
    OutcomeUnknown,
    ToolAsked,
)
from sayso.core.messages import RequestSpec, SaveInput
from sayso.core.subjects import Subject
from sayso.ledger import budgets, calls, parts, processes, requests, values
from sayso.ledger.database import Store, Tx, reads, writes
from sayso.ledger.schema import executions

_EXECUTION = sa.select(executions).where(executions.c.id == sa.bindparam("id"))
_STORED: TypeAdapter[CallEnded | ToolAsked] = TypeAdapter(CallEnded | ToolAsked)


@dataclass(frozen=True)
class Claimed:
    """The caller holds the claim, and may run the tool."""

    attempts: int


class HeldByAnother:
    """Another owner claimed the execution and has stored no result, so the tool may have run."""


class StillRunning:
    """An earlier execution of the workflow started the tool, and its worker is still alive."""


@dataclass(frozen=True)
class Owner:
    """One attempt at running a tool, and how long the tool may take."""

    worker_id: str
    workflow_run_id: str
    attempt: str
    seconds: float

    def __str__(self) -> str:
        return f"{self.worker_id} {self.workflow_run_id} {self.attempt}"


@dataclass(frozen=True)
class Spending:
    """What a call takes from budgets as it starts."""

    subject: Subject
    now: datetime


Claim = Claimed | HeldByAnother | Executed
"""`Executed` means that there is nothing to run."""


class Executions(Store):
    """Claims and results. Every write locks the call's row, so those of one call never race."""

    @reads
    def is_unclaimed(self, tx: Tx, id: str, call_id: str) -> bool:
        """Tell whether the call is open and nobody has claimed this execution."""
        is_open = tx.first(calls.LOCK_CALL, id=call_id).status == "open"
        return is_open and tx.first(_EXECUTION, id=id) is None

    @writes
    def claim(
        self,
        tx: Tx,
        id: str,
        call_id: str,
        owner: Owner,
        *,
        repeatable: bool = False,
        refusal: Ending | None = None,
        approval: tuple[str, str] | None = None,
        unsaved: SaveInput | None = None,
        allowed: str | None = None,
        spending: Spending | None = None,
    ) -> Claim | StillRunning:
        """Take the claim, or say why not. The same `owner` may ask again.

        A `refusal` ends a call that has not started. It never hides one that may have run.
        `approval` is the request and subject that the ledger must hold as approved, once it has
        taken `unsaved`. With no approval, `allowed` is the subject that the call must still have.
        Raises `Overdrawn`, and changes nothing, if `spending` does not fit.
        """
        if not holds_approval(tx, approval, unsaved):
            return ApprovalOutdated()
        call, row = tx.first(calls.LOCK_CALL, id=call_id), tx.first(_EXECUTION, id=id)
        if allowed and call.subject != allowed:
            return ApprovalOutdated()
        if row and call.status == "open" and _is_still_running(tx, row, owner):
            return StillRunning()
        return _claim(tx, id, call, row, str(owner), refusal, spending, repeatable=repeatable)

    @writes
    def release(self, tx: Tx, id: str, owner: Owner) -> None:
        """Record that the owner of a repeatable tool's claim has stopped running it."""
        tx.execute(executions.update().filter_by(id=id, owner=str(owner)).values(owner="nobody"))

    @writes
    def mark_unknown(
        self, tx: Tx, id: str, call_id: str, subject: Subject, question: RequestSpec
    ) -> Executed:
        """Declare the outcome unknown, unless the result has come in meanwhile."""
        call = tx.first(calls.LOCK_CALL, id=call_id)
        row = tx.first(_EXECUTION, id=id)
        if row.result:
            return _result(row)
        if call.erased_at:
            return CallEnded(status=call.status)
        if not row.doubt:
            values.put(tx, subject, call.run_id)
            tx.update(executions, id, doubt=question.model_dump_json())
            calls.emit(tx, call, timeline.call_doubted(call_id, call.tool))
        return OutcomeUnknown(asking=_doubt(row) or question)

    @writes
    def finish(
        self, tx: Tx, id: str, call_id: str, executed: Executed, outcome: Result | Subject
    ) -> Executed:
        """Store the tool's result, or the question that it asked. The first to arrive stands."""
        call = tx.first(calls.LOCK_CALL, id=call_id)
        row = tx.first(_EXECUTION, id=id)
        if row.result:
            return _result(row)
        if call.erased_at:  # The tool outlasted its run. Only how it ended is kept.
            ended = CallEnded(
                status=outcome.ending.status if isinstance(outcome, Result) else "unknown"
            )
            tx.update(executions, id, result=ended.model_dump_json(), ended_at=tx.now)
            calls.set_outcome(tx, call_id, ended.status)
            return ended
        if isinstance(outcome, Subject):
            values.put(tx, outcome, call.run_id)
        store(tx, row, executed, outcome if isinstance(outcome, Result) else None)
        return executed.but(doubt=_doubt(row))


def holds_approval(tx: Tx, approval: tuple[str, str] | None, unsaved: SaveInput | None) -> bool:
    """Take `unsaved`, and tell whether the request is then approved with this very subject."""
    if unsaved and requests.accept(tx, unsaved).stored:
        return False
    if approval is None:
        return True
    state = unsaved.state if unsaved else requests.load(tx, approval[0])
    return state is not None and (state.status, state.subject) == ("approved", approval[1])


def end_delegation(tx: Tx, call_id: str, ended: CallEnded, result: Result) -> None:
    """Store what came of a sub-agent's run as the result of the call that started it."""
    tx.first(calls.LOCK_CALL, id=call_id)
    row = tx.first(_EXECUTION, id=ids.execution_id(call_id, 0))
    if not row.result:
        store(tx, row, ended, result)


def claim_once(
    tx: Tx, id: str, call_id: str, owner: str, refusal: Ending | None, spending: Spending | None
) -> Claim:
    """Take the claim for a caller that makes the call itself, or hands it to a sub-agent."""
    call, row = tx.first(calls.LOCK_CALL, id=call_id), tx.first(_EXECUTION, id=id)
    return _claim(tx, id, call, row, owner, refusal, spending, repeatable=False)


def _is_still_running(tx: Tx, row: Any, asker: Owner) -> bool:
    """Tell whether to wait for a claim that a continue-as-new or a reset has left behind.

    Within one execution, Temporal tries again only once it has lost the earlier attempt.
    """
    worker_id, _, rest = row.owner.partition(" ")
    if row.result or row.doubt or row.delegated or rest.startswith(asker.workflow_run_id):
        return False
    in_time = (tx.now - row.claimed_at).total_seconds() < asker.seconds * row.attempts
    return in_time and processes.is_alive(tx, worker_id)


def _claim(
    tx: Tx,
    id: str,
    call: Any,
    row: Any,
    owner: str,
    refusal: Ending | None,
    spending: Spending | None,
    *,
    repeatable: bool,
) -> Claim:
    """Claim an execution for `owner`, or return the result or the earlier claim that it has."""
    call_id = call.id
    if row and row.result:
        return _result(row)
    if call.status != "open":
        return CallEnded(status=call.status)
    if row and row.delegated:
        return Delegated.model_validate_json(row.delegated)
    if row and row.owner == owner:
        return Claimed(row.attempts)
    if row and (refusal or row.doubt or not repeatable):
        return HeldByAnother()
    if refusal:
        calls.close(tx, call_id, refusal)
        return CallEnded(status=refusal.status)
    if row:
        tx.update(executions, id, owner=owner, attempts=row.attempts + 1)
        return Claimed(row.attempts + 1)
    if spending:
        budgets.start(tx, call_id, spending.subject, call.run_id, spending.now)
    tx.insert_new(executions, id=id, call_id=call_id, owner=owner, attempts=1, claimed_at=tx.now)
    tx.link(parts.of_execution(call_id, id, tx.now))
    calls.emit(tx, call, timeline.call_started(call_id, call.tool))
    return Claimed(1)


def store(tx: Tx, row: Any, executed: Executed, result: Result | None) -> None:
    """End an execution, and with a `result` its call too."""
    output = result and result.output
    tx.update(executions, row.id, result=executed.model_dump_json(), output=output, ended_at=tx.now)
    if result:
        calls.close(tx, row.call_id, result.ending, result=result)


def _result(row: Any) -> Executed:
    return _STORED.validate_json(row.result).but(doubt=_doubt(row))


def _doubt(row: Any) -> RequestSpec | None:
    return RequestSpec.model_validate_json(row.doubt) if row.doubt else None
