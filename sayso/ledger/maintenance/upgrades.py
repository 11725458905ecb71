"""The ledger's side of moving an earlier release's open workflows. See `runtime/migration`."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from typing import Any

import sqlalchemy as sa

from sayso.core import ids
from sayso.core.requests import notices
from sayso.core.requests.state import RequestState
from sayso.core.wire import outbox
from sayso.core.wire.workflow_inputs import RunInput
from sayso.ledger.calls import calls
from sayso.ledger.db import locks, schema
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.migrate import WORKFLOW_FORMAT_ROW
from sayso.ledger.db.schema import versions as versions_table
from sayso.ledger.requests import requests, settling
from sayso.ledger.runs import lineage, owners, stopping
from sayso.ledger.runs.runs import start_digest

_MOVING_LOCK = 0x5A750003


class Upgrades(Store):
    @asynccontextmanager
    async def turn_to_move(self) -> AsyncIterator[bool]:
        """Try to take the lock on moving workflows, and yield whether this process has it.

        A killed process loses the lock at once. SQLite has no such lock, so there it is always
        True.
        """

        def try_for_it() -> bool:
            tx = transaction.enter_context(self.db.writing())
            tx.execute(sa.text("SET LOCAL idle_in_transaction_session_timeout = 0"))
            return bool(tx.first(sa.select(sa.func.pg_try_advisory_xact_lock(_MOVING_LOCK)))[0])

        transaction = ExitStack()
        try:
            yield self.db.is_sqlite or await asyncio.to_thread(try_for_it)
        finally:
            await asyncio.to_thread(transaction.close)

    @reads
    def workflow_format(self, tx: Tx) -> int:
        """Return the format that every open workflow is known to have reached."""
        return locks.read(tx, WORKFLOW_FORMAT_ROW)

    @writes
    def set_workflow_format(self, tx: Tx, format: int) -> None:
        tx.update(versions_table, WORKFLOW_FORMAT_ROW, version=format)

    @writes
    def add_execution_to_digest(
        self, tx: Tx, id: str, start: RunInput, first_execution: str
    ) -> None:
        """Add the first execution's id to the digest of a run that was started outside the API.

        Release 0.1.0 left that id out. Without it, `Runs.id_is_taken` would take the run's own
        workflow for a reuse of its id.
        """
        run, with_execution = schema.runs.c, start.but(first_execution=first_execution)
        has_old_digest = run.digest == start_digest(start.but(first_execution=None), start.input)
        update = schema.runs.update().where(run.id == id, run.status == "running", has_old_digest)
        tx.execute(update.values(digest=start_digest(with_execution, start.input)))

    @writes
    def prepare(
        self, tx: Tx, id: str, cancel_reason: str | None, signals: Sequence[tuple[str, Any]]
    ) -> bool:
        """Finish what an old workflow left half done, and return whether its run has failed.

        Earlier releases spread one transition over several commits, and may have stopped between
        them. `cancel_reason` and `signals` are what the workflow's history holds and the ledger may
        lack.
        """
        owners.lock(tx, id)
        request_id, run = ids.external_request_id(id), owners.lock_run(tx, id)
        if cancel_reason:
            tx.send(outbox.cancel(id, cancel_reason))
            if request_id:
                stopping.cancel_external(tx, request_id, cancel_reason)
            elif run:
                stopping.stop(tx, run, cancel_reason)
        for name, body in signals:
            tx.send(outbox.signal(id, name, body))
        for each in _latest_requests(tx, id):
            stored = requests.must_read(tx, each)
            if not stored.state.pending:
                settling.conclude(tx, stored.state)
            elif calls.read(tx, stored.state.call_id).status != "open":
                stored = stopping.cancel_request(tx, stored, "its call had ended")
            _send_untold(tx, stored.state)
        return run is not None and run.status == "failed"


def _latest_requests(tx: Tx, workflow_id: str) -> Sequence[str]:
    """List the ids of the requests that a workflow may have left half done.

    That is an external request itself, or the requests of a run's last turn and of the sub-agents
    that the turn called.
    """
    ours, made = schema.requests.c, schema.calls.c
    if request_id := ids.external_request_id(workflow_id):
        return tx.execute(sa.select(ours.id).where(ours.id == request_id)).scalars().all()
    last_turn = sa.select(sa.func.max(made.step)).where(made.run_id == workflow_id)
    of_turn = made.run_id == workflow_id, made.step == last_turn.scalar_subquery()
    last_calls = sa.select(made.id).where(*of_turn).correlate(None)
    children = sa.select(schema.runs.c.id).where(
        lineage.within(schema.runs.c.id, workflow_id), schema.runs.c.parent_call_id.in_(last_calls)
    )
    found = sa.select(ours.id).where(ours.run_id == workflow_id, ours.call_id.in_(last_calls))
    latest = list(tx.execute(found).scalars())
    for child in tx.execute(children).scalars().all():
        latest += _latest_requests(tx, child)
    return latest


def _send_untold(tx: Tx, state: RequestState) -> None:
    for notice in notices.due(state):
        if not tx.first(sa.select(schema.deliveries.c.id).filter_by(id=notice.id)):
            tx.send(outbox.notice(notice))
