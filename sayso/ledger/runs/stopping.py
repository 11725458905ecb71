"""Stopping runs. Once a stop commits, the run takes no more decisions, claims or turns.

A stopped run ends at once, unless a tool with effects is running in the run or in a sub-agent's
run. The run then ends when that tool's result is committed, or when the tool's worker is found to
be gone.
"""

from typing import Any

import sqlalchemy as sa

from sayso.core import ids
from sayso.core.calls import outcomes
from sayso.core.masking.masks import scrub
from sayso.core.requests import machine
from sayso.core.runs import timeline
from sayso.core.runs.withholding import with_parent
from sayso.core.wire import outbox
from sayso.core.wire.activity_payloads import FinishInput, RunOutcome
from sayso.core.wire.workflow_inputs import RunInput
from sayso.ledger.calls import calls, executions
from sayso.ledger.db import schema
from sayso.ledger.db.database import Store, Tx, writes
from sayso.ledger.requests import requests
from sayso.ledger.runs import lineage, owners, runs
from sayso.ledger.runs.owners import LockedRun

_REQUESTS = schema.requests.c
_PENDING = (
    sa.select(_REQUESTS.id)
    .where(_REQUESTS.run_id == sa.bindparam("id"), _REQUESTS.status == "pending")
    .order_by(_REQUESTS.created_at, _REQUESTS.id)
)


def stop(tx: Tx, run: LockedRun, reason: str, by: str | None = None) -> None:
    """Cancel a run and every run below it.

    The workflows of the runs below are cancelled here. The caller must tell this run's workflow.
    """
    if not run.goes_on:
        return
    run.stopping = scrub(reason, ())
    cancel_requests(tx, run.id, reason)
    for id in lineage.children(tx, run.id):
        if (child := owners.run_of(tx, id)).goes_on:
            tx.send(outbox.cancel(id, with_parent(run.id)))
            stop(tx, child, with_parent(run.id), by)
    if not _end_if_idle(tx, run):
        tx.update(schema.runs, run.id, stopping=run.stopping, cancelled_by=by)
        if by:
            tx.emit(timeline.cancelling(by), run.id)


def end_now(tx: Tx, run: LockedRun, status: str, reason: str, **columns: Any) -> None:
    """End a run and its sub-agents' runs without waiting for any tool.

    This is for a run whose workflow has closed or is failing.
    """
    if run.status != "running":
        return
    if run.stopping:
        status, reason = "cancelled", run.stopping
    cancel_requests(tx, run.id, reason if status == "cancelled" else "the run failed")
    for id in lineage.children(tx, run.id):
        tx.send(outbox.cancel(id, with_parent(run.id)))
        end_now(tx, owners.run_of(tx, id), "cancelled", with_parent(run.id))
    runs.end(tx, run, status, reason, **columns)


def cancel_requests(tx: Tx, run_id: str, reason: str) -> None:
    for id in tx.execute(_PENDING, {"id": run_id}).scalars().all():
        cancel_request(tx, requests.must_read(tx, id), reason)


def cancel_request(tx: Tx, stored: requests.Stored, reason: str) -> requests.Stored:
    stored = requests.save(tx, stored, machine.cancel(stored.state, reason, tx.clock))
    calls.close_for(tx, stored.state)
    return stored


def cancel_external(tx: Tx, request_id: str, reason: str) -> None:
    """Cancel an external request if it is pending, and its call unless that has been claimed."""
    stored = requests.read(tx, request_id)
    if stored and stored.state.pending:
        cancel_request(tx, stored, reason)
    elif stored and not executions.of_call(tx, call_id := ids.external_call_id(request_id)):
        calls.close(tx, call_id, outcomes.cancelled(reason))


def end_if_idle(tx: Tx, run: LockedRun) -> None:
    """End a stopped run once no tool with effects is running, and then its stopped ancestors."""
    while run.status == "running" and run.stopping and _end_if_idle(tx, run):
        tx.send(outbox.wake(run.id))
        if not run.parent_id:
            return
        run = owners.run_of(tx, run.parent_id)


def _end_if_idle(tx: Tx, run: LockedRun) -> bool:
    if lineage.children(tx, run.id) or executions.has_running_effect(tx, run.id):
        return False
    runs.end(tx, run, "cancelled", run.stopping)
    return True


def stop_with_ancestors(tx: Tx, run_id: str, reason: str) -> None:
    """Stop a run because of one of its requests, and then each run above it."""
    for id in (run_id, *(each.id for each in lineage.above(tx, run_id))):
        if (run := owners.run_of(tx, id)).goes_on:
            stop(tx, run, reason)
            tx.send(outbox.wake(id))


class Stopping(Store):
    @writes
    def cancel(self, tx: Tx, run_id: str, reason: str, by: str | None = None) -> None:
        """Stop a run, and have its workflow cancelled."""
        if (run := owners.run_of(tx, run_id)).goes_on:
            tx.send(outbox.cancel(run_id, reason))
            stop(tx, run, reason, by)
        else:
            end_if_idle(tx, run)

    @writes
    def finish(self, tx: Tx, finish: FinishInput, execution: str) -> RunOutcome | None:
        """Fail or cancel a run, as its workflow asks.

        Returns the run's outcome, or None while the run waits for a tool that is still running.
        """
        id = finish.position.run_id
        if owners.lock_run(tx, id) is None:
            runs.ensure(tx, id, finish.start or RunInput(agent=finish.position.agent))
        run = owners.run_of(tx, id)
        if finish.status == "failed" and run.goes_on:
            end_now(tx, run, "failed", finish.error, failed_in=execution)
        elif run.goes_on:
            stop(tx, run, finish.error)
        else:
            end_if_idle(tx, run)
        return runs.outcome_of(tx, id)
