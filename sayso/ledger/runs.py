"""Runs."""

import functools
from collections.abc import Sequence
from typing import Any, cast

import sqlalchemy as sa

from sayso.core import endings, timeline
from sayso.core.base import JsonObject
from sayso.core.endings import Result
from sayso.core.executed import CallEnded
from sayso.core.ids import digest
from sayso.core.masking import Masked, mask, scrub
from sayso.core.messages import FinishInput, RunInput
from sayso.core.requests import RequestState
from sayso.core.runs import Cursor, Page, Run, RunStatus, Usage
from sayso.core.text import shorten, union, with_reason
from sayso.core.withholding import stopped_by, without_notes
from sayso.ledger import calls, executions, lineage, owners, parts, schema, values
from sayso.ledger.database import Store, Tx, reads, writes
from sayso.ledger.paging import page
from sayso.ledger.schema import USAGE, cancellations, messages, requests, runs, turns
from sayso.ledger.schema import calls as calls_table
from sayso.ledger.visibility import Viewer, in_all_history, sees_run

_PENDING = requests.c.status == "pending"
_WAITS = sa.or_(
    sa.exists().where(requests.c.run_id == runs.c.id, _PENDING),
    sa.exists().where(
        schema.lineage.c.ancestor_id == runs.c.id,
        requests.c.run_id == schema.lineage.c.run_id,
        _PENDING,
    ),
)
_STATUS = sa.case(
    (runs.c.status != "running", runs.c.status),
    (runs.c.stuck.is_not(None), "stuck"),
    (_WAITS, "waiting"),
    else_="running",
)
_SHOWN = [column for column in runs.c if column.name not in ("context", "digest", "secrets")]
_RUNS = sa.select(
    *_SHOWN,
    _STATUS.label("present_status"),
    cancellations.c.requested_by.label("cancel_requested_by"),
).outerjoin(cancellations, cancellations.c.run_id == runs.c.id)
_UNCANCEL = cancellations.delete().where(cancellations.c.run_id == sa.bindparam("id"))
_RUN = _RUNS.where(runs.c.id == sa.bindparam("id"))
_LOCK = (
    sa.select(runs.c.status, runs.c.agent, runs.c.parent_id, runs.c.parent_call_id)
    .where(runs.c.id == sa.bindparam("id"))
    .with_for_update()
)
_CHARGE = (
    runs.update()
    .where(runs.c.id == sa.bindparam("run_id"))
    .values({name: runs.c[name] + sa.bindparam(f"more_{name}") for name in USAGE})
    .returning(runs.c.parent_id, runs.c.agent)
)
_UNREAD = (
    sa.select(messages)
    .where(messages.c.run_id == sa.bindparam("id"), messages.c.step.is_(None))
    .order_by(messages.c.position)
)
_OPEN_CALLS = (
    sa.select(calls_table.c.id)
    .where(calls_table.c.run_id == sa.bindparam("id"), calls_table.c.status == "open")
    .order_by(calls_table.c.position)
)


@functools.lru_cache(1024)
def _run_for(viewer: Viewer) -> sa.Executable:
    return _RUN.where(sees_run(viewer))


ERASED = "erased"
"""The digest of an erased run. No start has it, so none passes for a repeat."""


def start_digest(start: RunInput) -> str:
    """Hash a start's body and credential, to tell a repeat from a clash."""
    body = [start.agent, start.input, start.input_ref, start.started_by, start.opened_by]
    more = [start.context_ref, start.continues]
    more += [start.first_execution] if start.first_execution else []
    return digest(body + more if any(more) else body)  # Release 0.1.0 hashed only the first part.


def ensure(tx: Tx, run_id: str, start: RunInput, secrets: Sequence[str] = (), **row: Any) -> bool:
    """Record a run unless it is there. The API and the first activity race to do so."""
    context = values.get(tx, start.context_ref) if start.context_ref else start.context
    if start.continues:
        tx.first(_LOCK, id=start.continues)  # So that an erasure of it sees this run.
        context = _context(tx, start.continues)
        taken = sa.select(sa.func.count()).where(turns.c.run_id == start.continues)
        row |= {"continues": start.continues, "inherited_turns": tx.execute(taken).scalar()}
    if context:
        shown, hidden = mask(context)
        row |= {"context": context, "shown_context": shown}
        secrets = union(secrets, hidden)
    text = scrub(values.get(tx, start.input_ref) if start.input_ref else start.input, secrets)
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
        secrets=list(secrets) or None,
        **row,
    )
    if created:
        tx.link(parts.of_run(run_id, start.started_by, row.get("parent_id")))
        tx.emit(timeline.run_started(start.started_by, text), run_id)
        if start.continues:
            tx.emit(timeline.run_continued(run_id), start.continues)
    return created


def _context(tx: Tx, run_id: str) -> JsonObject | None:
    return tx.execute(sa.select(runs.c.context).where(runs.c.id == run_id)).scalar()


def charge(tx: Tx, run_id: str, usage: Usage) -> None:
    """Add to the usage of a run, and of each run above it."""
    more = {f"more_{name}": count for name, count in usage}
    run = tx.first(_CHARGE, run_id=run_id, **more)
    while run and run.parent_id:
        run = tx.first(_CHARGE, run_id=run.parent_id, **more)
    for name, count in usage if run else ():
        tx.count("usage", run.agent, name, count)


def unread(tx: Tx, run_id: str) -> Sequence[Any]:
    """Return the rows of the messages that no turn has read, oldest first."""
    return tx.execute(_UNREAD, {"id": run_id}).all()


def is_open(tx: Tx, run_id: str) -> bool:
    """Tell whether a run is open, and lock it so that it stays so in this transaction."""
    row = tx.first(_LOCK, id=run_id)
    return row is not None and row.status == "running"


def end(
    tx: Tx,
    run_id: str,
    status: str,
    cause: str | None,
    output: Masked | None = None,
    result: Any = None,
) -> None:
    """End a run that `is_open`. Unless it completed, its open calls are cancelled."""
    error = scrub(cause, ()) if cause else None
    if status != "completed":
        for id in tx.execute(_OPEN_CALLS, {"id": run_id}).scalars().all():
            calls.close(tx, id, endings.cancelled(error))
        if left := unread(tx, run_id):
            tx.emit(timeline.messages_unread([message.id for message in left]), run_id)
    answer = {"output": output, "result": result}
    tx.update(runs, run_id, status=status, error=error, stuck=None, ended_at=tx.now, **answer)
    tx.link(parts.of_run_outcome(run_id, status, tx.now))
    tx.execute(_UNCANCEL, {"id": run_id})
    run = tx.first(_LOCK, id=run_id)
    tx.emit(timeline.run_ended(status, error, run.parent_id), run_id)
    if not run.parent_call_id:
        return
    if status == "completed":
        ending = endings.succeeded(output or "")
    else:
        how = with_reason(status, error and without_notes(error))
        ending = endings.sub_run_stopped(run.agent, how if status == "failed" else f"was {how}")
    shown, stop = scrub(ending.observation, ()), status == "cancelled" and _stop(tx, run_id)
    ended = CallEnded(status=ending.status, result=shorten(shown, 120), stop_reason=stop or None)
    executions.end_delegation(tx, run.parent_call_id, ended, Result(ending, output, shown))


def _stop(tx: Tx, run_id: str) -> str | None:
    """Say which request stopped this run or one below it, if any did."""
    ended = requests.c.status.in_(["rejected", "expired"])
    query = sa.select(requests.c.state).where(lineage.within(requests.c.run_id, run_id), ended)
    states = map(RequestState.model_validate_json, tx.execute(query).scalars().all())
    return next((shorten(stopped_by(state), 1000) for state in states if state.stop_run), None)


def _run(row: Any) -> Run:
    shown = {"status": row.present_status, "error": row.error or row.stuck}
    shown |= {"context": row.shown_context or {}, "usage": dict(row._mapping)}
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

    async def id_is_taken(self, run_id: str, start: RunInput) -> bool:
        """Tell whether a workflow that the API did not start has taken an earlier run's id.

        Temporal allows that by default. It would get that run's turns, context and starter.
        """
        if start.ledger is not None:
            return False
        as_released = start.but(first_execution=None)
        return await self.digest(run_id) not in (None, *map(start_digest, (start, as_released)))

    @reads
    def context(self, tx: Tx, run_id: str) -> JsonObject:
        return _context(tx, run_id) or {}

    @reads
    def list(
        self, tx: Tx, /, viewer: Viewer = None, limit: int = 50, cursor: Cursor = None, **only: Any
    ) -> Page[Run]:
        """List runs, newest first. `only` may give a `status`, an `agent` and a `parent_id`."""
        query = _RUNS
        if status := only.get("status"):
            stored = "running" if status in ("waiting", "stuck") else status
            query = query.where(runs.c.status == stored, _STATUS == status)  # noqa: SIM300
        if agent := only.get("agent"):
            query = query.where(runs.c.agent == agent)
        if parent_id := only.get("parent_id"):
            query = query.where(lineage.within(runs.c.id, parent_id), runs.c.parent_id == parent_id)
        with in_all_history(tx, viewer, runs.c.id) as seen:
            return page(tx, query.where(seen), runs.c.created_at, limit, cursor).map(_run)

    @writes
    def charge(self, tx: Tx, run_id: str, usage: Usage) -> None:
        """Count a reply that was paid for, and that made no turn."""
        charge(tx, run_id, usage)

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
            owners.refuse_if_erased(tx, run_id)
            tx.update(runs, run_id, status="running", output=None, error=None, ended_at=None)
            tx.link(parts.of_run_outcome(run_id, "running", None))
            tx.emit(timeline.RUN_RESET, run_id)
