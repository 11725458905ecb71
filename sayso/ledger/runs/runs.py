"""Storing runs: starting, listing and ending them, and counting their usage."""

import functools
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from sayso.core import ids
from sayso.core.base import JsonObject
from sayso.core.calls import outcomes
from sayso.core.calls.outcomes import Result
from sayso.core.ids import digest
from sayso.core.masking.masks import Masked, mask, scrub
from sayso.core.people.end_users import name_of
from sayso.core.runs import timeline
from sayso.core.runs.periods import Period
from sayso.core.runs.run import Cursor, Opening, Page, Run, Usage, start_of
from sayso.core.runs.withholding import without_notes
from sayso.core.wire import outbox
from sayso.core.wire.activity_payloads import RunOutcome
from sayso.core.wire.workflow_inputs import RunInput
from sayso.core.wording.text import union, with_reason
from sayso.ledger.access.visibility import Viewer, in_all_history, sees_run
from sayso.ledger.audit import entries
from sayso.ledger.calls import calls, executions
from sayso.ledger.db import schema, values
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.schema import calls as calls_table
from sayso.ledger.db.schema import messages, runs, turns
from sayso.ledger.queries import corpora
from sayso.ledger.queries.searching import in_order, searched
from sayso.ledger.runs import files, lineage, owners, texts
from sayso.ledger.runs.owners import LockedRun
from sayso.ledger.runs.views import VIEW, counts_of, has_status, usage_in, view

_USAGE = sa.select(*runs.c[schema.USAGE + schema.COST]).where(runs.c.id == sa.bindparam("id"))
_RUN = VIEW.where(runs.c.id == sa.bindparam("id"))
_UNREAD = (
    sa.select(messages)
    .where(messages.c.run_id == sa.bindparam("id"), messages.c.step.is_(None))
    .order_by(messages.c.position)
)
_INHERITED = sa.select(
    *runs.c["context", "files", "conversation_id"],
    sa.select(sa.func.count()).where(turns.c.run_id == runs.c.id).label("turns"),
).where(runs.c.id == sa.bindparam("id"))
_SECRETS = sa.union_all(
    sa.select(runs.c.secrets).where(runs.c.id == sa.bindparam("id")),
    sa.select(turns.c.secrets).where(turns.c.run_id == sa.bindparam("id")),
)
_EDITED = sa.select(calls_table.c.subject).where(
    calls_table.c.run_id == sa.bindparam("id"), calls_table.c.subject != calls_table.c.proposed
)
_OPEN_CALLS = (
    sa.select(calls_table.c.id)
    .where(calls_table.c.run_id == sa.bindparam("id"), calls_table.c.status == "open")
    .order_by(calls_table.c.position)
)


@functools.lru_cache(1024)
def _run_for(viewer: Viewer) -> sa.Executable:
    return _RUN.where(sees_run(viewer))


_RESULT_CHARS = 50_000
_HASHED_WHOLE = 2000
LOST = "lost"
"""The `digest` of a placeholder for a run that a restore lost, but whose workflow is still open."""
ERASED = "erased"
"""The `digest` of an erased run.

It equals no real digest, so starting a run with the same id is never treated as a retry.
"""


def start_digest(start: RunInput, text: str) -> str:
    """Hash a run's input and starter, to tell a retried start from a different run with its id.

    The result is stored in `runs.digest`, so the way it is computed must not change.
    """
    is_long = start.input_ref and len(text) > _HASHED_WHOLE
    input = ["", digest(text)] if is_long else [text, None]
    body = [start.agent, *input, start.started_by, start.opened_by]
    more = [start.context_ref, start.continues]
    more += filter(None, [start.first_execution, start.opening_ref])
    return digest(body + more if any(more) else body)


def ensure(tx: Tx, run_id: str, start: RunInput, secrets: Sequence[str] = (), **row: Any) -> bool:
    """Record a run unless it exists, and return True if it is new.

    The API and the run's first activity race to do this.
    """
    context = values.get(tx, start.context_ref) if start.context_ref else start.context
    opening = Opening(**values.get(tx, start.opening_ref)) if start.opening_ref else Opening()
    row = opening.model_dump(exclude={"files"}, exclude_none=True) | row
    if start.continues:
        # Lock the earlier run, so that a concurrent erasure of it notices this follow-up.
        earlier = owners.run_of(tx, start.continues)
        before = tx.first(_INHERITED, id=earlier.id)
        context, secrets = before.context, secrets_of(tx, earlier.id)
        row |= {"continues": earlier.id, "inherited_turns": before.turns, "files": before.files}
        row |= {"first_id": earlier.first_id or earlier.id, "end_user": earlier.end_user}
        row["conversation_id"] = before.conversation_id or opening.conversation_id
        told_it = union([earlier.started_by or ""], earlier.instructed_by or ())
        row["instructed_by"] = [n for n in told_it if n and n != start.started_by] or None
    if context:
        masked, found_secrets = mask(context)
        row |= {"context": context, "shown_context": masked}
        secrets = union(secrets, found_secrets)
    given = values.get(tx, start.input_ref) if start.input_ref else start.input
    text = scrub(given, secrets)
    created = tx.insert_new(
        runs,
        id=run_id,
        agent=start.agent,
        status="running",
        input=text,
        digest=start_digest(start, given),
        started_by=start.started_by,
        opened_by=start.opened_by,
        created_at=tx.now,
        secrets=list(secrets) or None,
        **row,
    )
    if created:
        end_user, parent_id = row.get("end_user"), row.get("parent_id")
        texts.add_start(tx, run_id, start, text, row.get("shown_context"), end_user)
        files.attach(tx, opening.files, run_id)
        if opening.message_id:
            sent = {"first_id": row.get("first_id", run_id), "id": opening.message_id}
            tx.insert_missing(schema.message_ids, **sent, run_id=run_id)
        tx.link(entries.of_run(run_id, start.started_by, parent_id, end_user))
        by = name_of(end_user) if end_user else start.started_by
        tx.emit(timeline.run_started(by, text), run_id)
        if start.continues:
            tx.emit(timeline.run_continued(run_id), start.continues)
    return created


def secrets_of(tx: Tx, run_id: str) -> tuple[str, ...]:
    """Return every secret that a run is known to hold, with those that it inherited."""
    groups = [group or () for group in tx.execute(_SECRETS, {"id": run_id}).scalars()]
    edited = tx.execute(_EDITED, {"id": run_id}).scalars().all()
    return union(*groups, *(values.subject(tx, ref).secrets for ref in edited))


def context_of(tx: Tx, run_id: str) -> JsonObject | None:
    return tx.execute(sa.select(runs.c.context).where(runs.c.id == run_id)).scalar()


def advance(tx: Tx, run: LockedRun) -> None:
    """Add one to a run's `progress`, for a new claim.

    The workflow remembers the count. A lower count in the ledger then reveals that the ledger was
    restored from an older backup.
    """
    run.progress += 1
    tx.update(runs, run.id, progress=run.progress)


def count_turn(tx: Tx, run: LockedRun, usage: Usage) -> None:
    run.progress += 1
    charge(tx, run, usage, progress=run.progress, retrying=None)


def charge(tx: Tx, run: LockedRun, usage: Usage, **changes: Any) -> None:
    """Add to the usage of a run, and of each run above it."""
    counts = {name: count for name, count in counts_of(usage).items() if count}
    for name, count in counts.items():
        changes[name] = getattr(run, name) + count
        setattr(run, name, changes[name])
    if changes:
        tx.update(runs, run.id, **changes)
    if run.parent_id:
        charge(tx, owners.run_of(tx, run.parent_id), usage)
    else:
        for name, count in counts.items():
            tx.count("usage", run.agent, name, count)


def unread(tx: Tx, run_id: str) -> Sequence[Any]:
    """Return the rows of the messages that no turn has read, oldest first."""
    return tx.execute(_UNREAD, {"id": run_id}).all()


def end(
    tx: Tx,
    run: LockedRun,
    status: str,
    cause: str | None,
    output: Masked | None = None,
    **columns: Any,
) -> None:
    """End an open run that has no pending request. Unless it completed, its calls are cancelled."""
    error = scrub(cause, ()) if cause else None
    if status != "completed":
        for id in tx.execute(_OPEN_CALLS, {"id": run.id}).scalars().all():
            calls.close(tx, id, outcomes.cancelled(error))
        if left := unread(tx, run.id):
            tx.emit(timeline.messages_unread([message.id for message in left]), run.id)
    run.status, run.stopping = status, None
    over = dict.fromkeys(("stuck", "stopping", "cancelled_by", "retrying"))
    outcome = {"status": status, "error": error, "output": output, "ended_at": tx.now}
    tx.update(runs, run.id, **outcome, **over, **columns)
    texts.add_end(tx, run.id, output, columns.get("result"), error)
    tx.link(entries.of_run_outcome(run.id, status, tx.now))
    tx.emit(timeline.run_ended(status, error, run.parent_id), run.id)
    if run.parent_id and run.parent_call_id:
        _end_delegation(tx, run, run.parent_call_id, error, output)
        tx.send(outbox.wake(run.parent_id, run.id))


def _end_delegation(
    tx: Tx, run: LockedRun, call_id: str, error: Masked | None, output: Masked | None
) -> None:
    """Store the outcome of a sub-agent's run as the result of the call that started the run."""
    if run.status == "completed":
        outcome = outcomes.succeeded(output or "")
    else:
        how = with_reason(run.status, error and without_notes(error))
        outcome = outcomes.sub_run_stopped(
            run.agent, how if run.status == "failed" else f"was {how}"
        )
    result = Result(outcome, output, scrub(outcome.observation, ()))
    executions.finish(tx, ids.execution_id(call_id, 0), call_id, result)


def outcome_of(tx: Tx, run_id: str) -> RunOutcome | None:
    row = tx.first(sa.select(*runs.c["status", "output", "error"]).where(runs.c.id == run_id))
    return None if row.status == "running" else as_outcome(run_id, *row)


def as_outcome(run_id: str, status: Any, output: Masked | None, error: Masked | None) -> RunOutcome:
    """Build the workflow's result: the start of the output, and no reviewer's words."""
    start = output and start_of(run_id, "output", output, _RESULT_CHARS)
    return RunOutcome(status=status, output=start, error=error and without_notes(error))


class Runs(Store):
    @writes
    def create(self, tx: Tx, run_id: str, start: RunInput) -> Run:
        ensure(tx, run_id, start)
        return view(tx.first(_RUN, id=run_id))

    @reads
    def get(self, tx: Tx, run_id: str, viewer: Viewer = None) -> Run | None:
        row = tx.first(_run_for(viewer), id=run_id)
        return view(row) if row else None

    @reads
    def digest(self, tx: Tx, run_id: str) -> str | None:
        return tx.execute(sa.select(runs.c.digest).where(runs.c.id == run_id)).scalar()

    async def id_is_taken(self, run_id: str, start: RunInput) -> bool:
        """Tell whether a workflow that was started outside the API has reused an earlier run's id.

        Temporal allows that by default, but the new workflow would inherit the earlier run's turns,
        context and starter.
        """
        if start.ledger is not None:
            return False
        return await self.digest(run_id) not in (None, start_digest(start, start.input))

    @reads
    def context(self, tx: Tx, run_id: str) -> JsonObject:
        return context_of(tx, run_id) or {}

    @reads
    def list(
        self, tx: Tx, /, viewer: Viewer = None, limit: int = 50, cursor: Cursor = None, **only: Any
    ) -> Page[Run]:
        """List runs, newest first.

        `only` may give a `status`, an `agent`, a `parent_id`, a search `q`, and a `period` in which
        the runs started.
        """
        where = [has_status(status)] if (status := only.get("status")) else []
        if agent := only.get("agent"):
            where.append(runs.c.agent == agent)
        if parent_id := only.get("parent_id"):
            where += lineage.within(runs.c.id, parent_id), runs.c.parent_id == parent_id
        since, until = only.get("period", Period())
        where += [runs.c.created_at >= since] if since else []
        where += [runs.c.created_at < until] if until else []
        read, q = functools.partial(in_order, tx, runs.c.created_at, True), only.get("q")
        with in_all_history(tx, viewer, runs.c.id) as seen:
            where, among = [seen, *where], corpora.runs_for(viewer)
            found = searched(tx, read, VIEW, where, q, limit, cursor, settled_too=True, among=among)
            return found.map(view)

    @reads
    def above(self, tx: Tx, run_id: str) -> Sequence[lineage.Ancestor]:
        return lineage.above(tx, run_id)

    @reads
    def below(self, tx: Tx, run_id: str) -> Sequence[str]:
        """List the runs below this one, each after its parent."""
        below = schema.lineage.c
        query = sa.select(below.run_id).where(below.ancestor_id == run_id)
        return tx.execute(query.order_by(below.distance, below.run_id)).scalars().all()

    @reads
    def usage(self, tx: Tx, run_id: str) -> Usage:
        return usage_in(tx.first(_USAGE, id=run_id)._mapping)

    @writes
    def charge(self, tx: Tx, run_id: str, usage: Usage) -> None:
        """Count the usage of a model's reply that was paid for but not stored as a turn."""
        if run := owners.lock_run(tx, run_id):
            charge(tx, run, usage)

    @writes
    def note_retry(self, tx: Tx, run_id: str, cause: Masked) -> None:
        """Record why the model is being retried.

        The cause goes on the timeline, and shows as the run's `error` until a turn succeeds.
        """
        if (run := owners.lock_run(tx, run_id)) and run.status == "running":
            tx.update(runs, run_id, retrying=f"Its model failed, and is being retried. {cause}")
            tx.emit(timeline.model_retrying(cause), run_id)

    @writes
    def revive(self, tx: Tx, run_id: str) -> None:
        """Reopen a failed run whose workflow an operator has reset."""
        if (run := owners.run_of(tx, run_id)).status == "failed":
            owners.refuse_if_erased(tx, run_id)
            tx.update(runs, run_id, status="running", output=None, error=None, ended_at=None)
            tx.link(entries.of_run_outcome(run_id, "running", None))
            tx.emit(timeline.RUN_RESET, run_id)
            if run.is_behind:
                tx.update(runs, run_id, stuck=timeline.LEDGER_BEHIND.summary)
                tx.emit(timeline.LEDGER_BEHIND, run_id)
