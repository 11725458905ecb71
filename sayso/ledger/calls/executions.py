"""Execution rows. Each is a claim, which lets an approved call execute at most once."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from sayso.core.calls.outcomes import Result
from sayso.core.calls.stored_executions import CallEnded
from sayso.core.calls.subjects import Subject
from sayso.core.runs import timeline
from sayso.ledger.audit import entries
from sayso.ledger.calls import budgets, calls
from sayso.ledger.db import schema
from sayso.ledger.db.database import Tx
from sayso.ledger.db.schema import executions
from sayso.ledger.maintenance import processes

_CALLS = schema.calls.c
_OF_CALL = sa.select(executions).where(executions.c.call_id == sa.bindparam("id"))
_UNFINISHED = (
    sa.select(executions, _CALLS.step, _CALLS.position)
    .join(schema.calls, _CALLS.id == executions.c.call_id)
    .where(_CALLS.run_id == sa.bindparam("id"), _CALLS.status == "open")
    .where(executions.c.result.is_(None))
)


@dataclass(frozen=True)
class Owner:
    """The holder of a claim: one activity attempt, in one workflow execution, on one worker."""

    worker_id: str
    workflow_run_id: str
    attempt: str

    def __str__(self) -> str:
        return f"{self.worker_id} {self.workflow_run_id} {self.attempt}"


def of_call(tx: Tx, call_id: str) -> Any:
    """Return the row of an external call's only execution, if it has been claimed."""
    return tx.first(_OF_CALL, id=call_id)


def start(tx: Tx, id: str, call: Any, owner: str, charged: Subject | None, **more: Any) -> None:
    """Insert a claim. Raises `Overdrawn`, before any write, if `charged` does not fit a budget."""
    if charged:
        budgets.start(tx, call.id, charged, call.run_id, tx.clock)
    row = {"call_id": call.id, "owner": owner, "attempts": 1, "claimed_at": tx.now}
    tx.insert(executions, id=id, **row, **more)
    tx.link(entries.of_execution(call.id, id, tx.now))
    calls.emit(tx, call, timeline.call_started(call.id, call.tool))


def finish(tx: Tx, id: str, call_id: str, result: Result) -> None:
    """Store an execution's result, which ends its call."""
    ended = CallEnded(status=result.outcome.status, is_whole=result.is_whole)
    stored = ended.model_dump_json(exclude_defaults=True)
    tx.update(executions, id, result=stored, output=result.output, ended_at=tx.now)
    calls.close(tx, call_id, result.outcome, result=result)


def is_running(tx: Tx, row: Any, seconds: float) -> bool:
    """Tell whether a claim's tool may still be running.

    It may if the claim is unfinished, its worker is alive, and its time has not run out. Each
    attempt is allowed `seconds`.
    """
    if row.result or row.doubt or row.delegated:
        return False
    in_time = (tx.now - row.claimed_at).total_seconds() < seconds * row.attempts
    return in_time and processes.is_alive(tx, row.owner.partition(" ")[0])


def has_running_effect(tx: Tx, run_id: str) -> bool:
    """Tell whether a tool that is not read-only may still be running in this run."""
    for row in tx.execute(_UNFINISHED, {"id": run_id}).all():
        planned = calls.turn_of(tx, run_id, row.step).calls[row.position]
        if not planned.read_only and is_running(tx, row, planned.seconds):
            return True
    return False
