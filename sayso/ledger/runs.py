"""Runs."""

import functools
from typing import Any, cast

import sqlalchemy as sa

from sayso.core import endings, timeline
from sayso.core.ids import digest
from sayso.core.masking import Masked, scrub
from sayso.core.messages import FinishInput, RunInput
from sayso.core.runs import Cursor, Page, Run, RunStatus
from sayso.ledger import calls, values
from sayso.ledger.database import Store, Tx, reads, writes
from sayso.ledger.paging import page
from sayso.ledger.schema import calls as calls_table
from sayso.ledger.schema import cancellations, requests, runs
from sayso.ledger.visibility import Viewer, sees_run

_WAITS = sa.exists().where(requests.c.run_id == runs.c.id, requests.c.status == "pending")
_STATUS = sa.case(
    (runs.c.status != "running", runs.c.status),
    (runs.c.stuck.is_not(None), "stuck"),
    (_WAITS, "waiting"),
    else_="running",
)
_RUNS = sa.select(
    runs, _STATUS.label("present_status"), cancellations.c.requested_by.label("cancel_requested_by")
).outerjoin(cancellations, cancellations.c.run_id == runs.c.id)
_UNCANCEL = cancellations.delete().where(cancellations.c.run_id == sa.bindparam("id"))
_RUN = _RUNS.where(runs.c.id == sa.bindparam("id"))
_LOCK = sa.select(runs.c.status).where(runs.c.id == sa.bindparam("id")).with_for_update()
_OPEN_CALLS = (
    sa.select(calls_table.c.id)
    .where(calls_table.c.run_id == sa.bindparam("id"), calls_table.c.status == "open")
    .order_by(calls_table.c.position)
)


@functools.lru_cache(1024)
def _run_for(viewer: Viewer) -> sa.Executable:
    return _RUN.where(sees_run(viewer))


def start_digest(start: RunInput) -> str:
    """Hash a start's body and credential, to tell a repeat from a clash."""
    return digest([start.agent, start.input, start.input_ref, start.started_by, start.opened_by])


def ensure(tx: Tx, run_id: str, start: RunInput) -> bool:
    """Record a run unless it is there. The API and the first activity race to do so."""
    text = scrub(values.get(tx, start.input_ref) if start.input_ref else start.input, ())
    created = tx.insert_new(
        runs,
        id=run_id,
        agent=start.agent,
        status="running",
        input=text,
        digest=start_digest(start),
        started_by=start.started_by,
        opened_by=start.opened_by,
        created_at=tx.now,
    )
    if created:
        tx.emit(timeline.run_started(start.started_by, text), run_id)
    return created


def is_open(tx: Tx, run_id: str) -> bool:
    """Tell whether a run is open, and lock it so that it stays so in this transaction."""
    row = tx.first(_LOCK, id=run_id)
    return row is not None and row.status == "running"


def end(tx: Tx, run_id: str, status: str, cause: str | None, output: Masked | None = None) -> None:
    """End a run that `is_open`. Unless it completed, its open calls are cancelled."""
    error = scrub(cause, ()) if cause else None
    if status != "completed":
        for id in tx.execute(_OPEN_CALLS, {"id": run_id}).scalars().all():
            calls.close(tx, id, endings.cancelled(error))
    tx.update(runs, run_id, status=status, output=output, error=error, stuck=None, ended_at=tx.now)
    tx.execute(_UNCANCEL, {"id": run_id})
    tx.emit(timeline.run_ended(status, error), run_id)


def _run(row: Any) -> Run:
    shown = {"status": row.present_status, "error": row.error or row.stuck}
    return Run.model_validate({**row._mapping, **shown})


class Runs(Store):
    @writes
    def create(self, tx: Tx, run_id: str, start: RunInput) -> Run:
        ensure(tx, run_id, start)
        return _run(tx.first(_RUN, id=run_id))

    @reads
    def get(self, tx: Tx, run_id: str, viewer: Viewer = None) -> Run | None:
        row = tx.first(_run_for(viewer), id=run_id)
        return _run(row) if row else None

    @reads
    def digest(self, tx: Tx, run_id: str) -> str | None:
        return tx.execute(sa.select(runs.c.digest).where(runs.c.id == run_id)).scalar()

    @reads
    def list(
        self, tx: Tx, /, viewer: Viewer = None, limit: int = 50, cursor: Cursor = None, **only: Any
    ) -> Page[Run]:
        """List runs, newest first. `only` may give a `status` and an `agent`."""
        query = _RUNS.where(sees_run(viewer))
        if status := only.get("status"):
            stored = "running" if status in ("waiting", "stuck") else status
            query = query.where(runs.c.status == stored, _STATUS.__eq__(status))
        if agent := only.get("agent"):
            query = query.where(runs.c.agent == agent)
        return page(tx, query, runs.c.created_at, limit, cursor).map(_run)

    @writes
    def finish(self, tx: Tx, ending: FinishInput) -> RunStatus:
        """End a run that the model did not. Returns how it ended, for the first ending stands."""
        if tx.first(_LOCK, id=ending.run_id) is None:
            ensure(tx, ending.run_id, ending.start)
        if is_open(tx, ending.run_id):
            end(tx, ending.run_id, ending.status, ending.error)
        return cast(RunStatus, tx.first(_LOCK, id=ending.run_id).status)

    @writes
    def note_cancel(self, tx: Tx, run_id: str, by: str) -> None:
        """Record that Temporal has stored a cancellation, which a worker has yet to act on."""
        if is_open(tx, run_id) and tx.insert_new(cancellations, run_id=run_id, requested_by=by):
            tx.emit(timeline.cancel_queued(by), run_id)

    @writes
    def forget_cancel(self, tx: Tx, run_id: str) -> None:
        """Record that a reset has dropped the cancellation, so that the run can be decided."""
        if tx.execute(_UNCANCEL, {"id": run_id}).rowcount:
            tx.emit(timeline.RUN_RESET, run_id)

    @reads
    def cancelling(self, tx: Tx) -> set[str]:
        return set(tx.execute(sa.select(cancellations.c.run_id)).scalars())

    @writes
    def revive(self, tx: Tx, run_id: str) -> None:
        """Reopen an ended run whose workflow an operator has reset."""
        if tx.first(_LOCK, id=run_id).status != "running":
            tx.update(runs, run_id, status="running", output=None, error=None, ended_at=None)
            tx.emit(timeline.RUN_RESET, run_id)
