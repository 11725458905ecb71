"""Records whose workflow has ended, or cannot go on, without telling the ledger."""

from datetime import datetime

import sqlalchemy as sa

from sayso.core import endings, ids, machine, timeline
from sayso.core.requests import RequestState
from sayso.ledger import calls, requests, runs, schema
from sayso.ledger.database import Store, Tx, reads, writes

_RUNS, _REQUESTS, _CALLS = schema.runs.c, schema.requests.c, schema.calls.c
_OPEN_RUN = _RUNS.status == "running"
_OPEN_EXTERNAL = sa.and_(_REQUESTS.status == "pending", _REQUESTS.run_id.is_(None))


class Orphans(Store):
    @reads
    def open_workflows(self, tx: Tx, after: str, limit: int) -> list[str]:
        """Return the next ids of workflows that the ledger takes to be open."""
        external = (sa.literal(ids.workflow_id(None, "")) + _REQUESTS.id).label("id")
        both = sa.union_all(
            sa.select(_RUNS.id).where(_OPEN_RUN), sa.select(external).where(_OPEN_EXTERNAL)
        )
        id = both.subquery().c.id
        return list(tx.execute(sa.select(id).where(id > after).order_by(id).limit(limit)).scalars())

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
    def set_stuck(self, tx: Tx, run_id: str, cause: timeline.Entry | None) -> None:
        """Mark a run as stuck, with the entry that says why, or as going on again."""
        entry = cause or timeline.RUN_UNSTUCK
        was = _RUNS.stuck.is_(None) if cause else _RUNS.stuck.is_not(None)
        update = schema.runs.update().where(_RUNS.id == run_id, _OPEN_RUN, was)
        if tx.execute(update.values(stuck=cause and cause.summary)).rowcount:
            tx.emit(entry, run_id)

    @writes
    def abandon(self, tx: Tx, workflow_id: str, status: str, reason: str) -> list[RequestState]:
        """End whatever a closed workflow left open.

        Returns the requests whose channels may not have heard how they ended.
        """
        external = ids.external_request_id(workflow_id)
        held = _REQUESTS.id == external if external else _REQUESTS.run_id == workflow_id
        # A tool's claim saves its approval a moment before the workflow tells the channels.
        under_way = sa.exists().where(_CALLS.id == _REQUESTS.call_id, _CALLS.status == "open")
        pending = _REQUESTS.status == "pending"
        unfinished = sa.select(_REQUESTS.id).where(held, pending | under_way)
        cancelled, settled = [], []
        for id in tx.execute(unfinished.order_by(_REQUESTS.id)).scalars().all():
            state = requests.load(tx, id, lock=True)
            assert state
            if state.pending:
                state = machine.cancel(state, reason, tx.now).but(version=state.version + 1)
                requests.save(tx, state)
                cancelled.append(state)
            else:
                settled.append(state)
        if external and cancelled:
            calls.close(tx, cancelled[0].call_id, endings.cancelled(reason))
        elif runs.is_open(tx, workflow_id):
            runs.end(tx, workflow_id, status, reason)
        return [*cancelled, *settled]
