"""Repairing runs and requests whose workflow has closed, is stuck, or is ahead of the ledger."""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from sayso.core import ids
from sayso.core.calls import outcomes
from sayso.core.errors import Conflict, NotFound
from sayso.core.runs import timeline
from sayso.core.wire.activity_payloads import Position
from sayso.core.wire.workflow_inputs import RunInput
from sayso.ledger.calls import calls
from sayso.ledger.db import schema
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.requests import requests
from sayso.ledger.runs import lineage, owners, runs, stopping

_RUNS, _REQUESTS = schema.runs.c, schema.requests.c
_OPEN_RUN = _RUNS.status == "running"
_OPEN_EXTERNAL = sa.and_(_REQUESTS.status == "pending", _REQUESTS.run_id.is_(None))
_LOST_DECISION = outcomes.unanswered("the ledger has lost its decision, so it may have run.")


class Orphans(Store):
    @reads
    def open_workflows(self, tx: Tx, after: str, limit: int) -> list[str]:
        """Return the next page of ids of the workflows that are open according to the ledger."""
        external = (sa.literal(ids.workflow_id(None, "")) + _REQUESTS.id).label("id")
        both = sa.union_all(
            sa.select(_RUNS.id).where(_OPEN_RUN), sa.select(external).where(_OPEN_EXTERNAL)
        )
        id = both.subquery().c.id
        return list(tx.execute(sa.select(id).where(id > after).order_by(id).limit(limit)).scalars())

    @reads
    def not_open(self, tx: Tx, workflow_ids: Sequence[str]) -> set[str]:
        """Return the ids among these for which the ledger has no open run or pending request."""
        external = [id for id in map(ids.external_request_id, workflow_ids) if id]
        running = sa.select(_RUNS.id).where(_RUNS.id.in_(workflow_ids), _OPEN_RUN)
        pending = sa.select(_REQUESTS.id).where(_REQUESTS.id.in_(external), _OPEN_EXTERNAL)
        waiting = (ids.workflow_id(None, id) for id in tx.execute(pending).scalars().all())
        return set(workflow_ids).difference(waiting, tx.execute(running).scalars().all())

    @reads
    def oldest_open(self, tx: Tx) -> datetime | None:
        times = [
            tx.execute(sa.select(sa.func.min(_RUNS.created_at)).where(_OPEN_RUN)).scalar(),
            tx.execute(sa.select(sa.func.min(_REQUESTS.created_at)).where(_OPEN_EXTERNAL)).scalar(),
        ]
        return min(filter(None, times), default=None)

    @reads
    def stuck(self, tx: Tx) -> set[str]:
        query = sa.select(_RUNS.id).where(_OPEN_RUN, _RUNS.stuck.is_not(None))
        return set(tx.execute(query).scalars())

    @writes
    def set_stuck(self, tx: Tx, run_id: str, cause: timeline.NewEvent | None) -> None:
        """Mark a run as stuck, with an event that says why. With no `cause`, clear the mark."""
        entry = cause or timeline.RUN_UNSTUCK
        was = _RUNS.stuck.is_(None) if cause else _RUNS.stuck.is_not(None)
        is_whole = _RUNS.progress >= sa.func.coalesce(_RUNS.lost_progress, 0)
        update = schema.runs.update().where(_RUNS.id == run_id, _OPEN_RUN, was, is_whole)
        if tx.execute(update.values(stuck=cause and cause.summary)).rowcount:
            tx.emit(entry, run_id)

    @reads
    def waits_until(self, tx: Tx, run_id: str) -> tuple[bool, datetime | None]:
        """Return whether a run has an open sub-agent run, and its requests' soonest deadline."""
        pending = _REQUESTS.run_id == run_id, _REQUESTS.status == "pending"
        soonest = tx.execute(sa.select(sa.func.min(_REQUESTS.expires_at)).where(*pending)).scalar()
        return bool(lineage.children(tx, run_id)), soonest

    @writes
    def note_loss(self, tx: Tx, position: Position) -> None:
        """Mark a run as stuck because a restore lost steps that its workflow saw.

        The run stays stuck until an operator accepts the loss or cancels the run.
        """
        id = position.run_id
        if owners.lock_run(tx, id) is None and runs.ensure(tx, id, RunInput(agent=position.agent)):
            tx.update(schema.runs, id, digest=runs.LOST)
        run = owners.run_of(tx, id)
        if (
            run.status != "running"
            or max(run.progress, run.lost_progress or 0) >= position.progress
        ):
            return
        cause = timeline.LEDGER_BEHIND
        tx.update(schema.runs, id, lost_progress=position.progress, stuck=cause.summary)
        tx.emit(cause, id)

    @writes
    def accept_loss(self, tx: Tx, run_id: str) -> None:
        """Let a run that `note_loss` has marked go on from the steps that the ledger still has."""
        if (run := owners.lock_run(tx, run_id)) is None:
            raise NotFound(f"There is no run {run_id!r} in {self.db.place}.")
        if run.status != "running" or not run.is_behind:
            raise Conflict(f"The run {run_id} does not wait for its lost steps to be accepted.")
        if tx.first(sa.select(_RUNS.digest).where(_RUNS.id == run_id)).digest == runs.LOST:
            raise Conflict(f"The ledger has nothing of the run {run_id} to go on from. Cancel it.")
        tx.update(schema.runs, run_id, progress=run.lost_progress, stuck=None)
        tx.emit(timeline.LOSS_ACCEPTED, run_id)

    @writes
    def note_completion(self, tx: Tx, workflow_id: str) -> None:
        """End a run or call that is open although its workflow completed, as after a restore."""
        owners.lock(tx, workflow_id)
        if request_id := ids.external_request_id(workflow_id):
            state = requests.load(tx, request_id)
            if state and state.pending and state.kind == "approval" and not state.recounts:
                calls.close(tx, state.call_id, _LOST_DECISION)
        elif (run := owners.lock_run(tx, workflow_id)) and run.status == "running":
            run.lost_progress = run.progress + 1
            lost = "its workflow completed, and the ledger has lost how, as after a restore"
            stopping.end_now(tx, run, "failed", lost, lost_progress=run.lost_progress)

    @writes
    def abandon(self, tx: Tx, workflow_id: str, status: str, reason: str) -> None:
        """End whatever a closed workflow has left open, as `failed` or `cancelled`."""
        owners.lock(tx, workflow_id)
        if request_id := ids.external_request_id(workflow_id):
            stored = requests.read(tx, request_id)
            # An approved request outlives its workflow, because the caller claims it afterwards.
            if stored and (
                status == "cancelled" or (stored.state.pending and not stored.state.recounts)
            ):
                stopping.cancel_external(tx, request_id, reason)
        elif run := owners.lock_run(tx, workflow_id):
            stopping.end_now(tx, run, status, reason)
