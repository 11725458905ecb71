"""Reading timelines. Events are written by the transaction that they describe."""

from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa

from sayso.core.runs.erasure import erased_event
from sayso.core.runs.run import Event
from sayso.core.runs.timeline import NewEvent
from sayso.ledger.access.visibility import ADMINS, Relation, Viewer, relations_of_events, sees_event
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.schema import events
from sayso.ledger.runs import owners

_FROM = (
    sa.select(events)
    .where(events.c.id >= sa.bindparam("first"))
    .order_by(events.c.id)
    .limit(sa.bindparam("limit"))
)


class Events(Store):
    @writes
    def add(
        self, tx: Tx, entry: NewEvent, run_id: str | None, request_id: str | None = None
    ) -> None:
        """Record an event in a transaction of its own."""
        # A reset or a slow activity attempt can outlast the run's erasure.
        if run_id and owners.is_erased(tx, run_id):
            entry = NewEvent(entry.kind, *erased_event(entry.kind, entry.data), entry.at)
        tx.emit(entry, run_id, request_id)

    @writes
    def add_once(self, tx: Tx, entry: NewEvent, run_id: str) -> None:
        """Record an event, unless the run has one of its kind with the same data, or is erased."""
        same = sa.select(events.c.data).filter_by(run_id=run_id, kind=entry.kind)
        if entry.data not in tx.execute(same).scalars().all() and not owners.is_erased(tx, run_id):
            tx.emit(entry, run_id)

    @writes
    def add_unless_said(
        self, tx: Tx, entry: NewEvent, run_id: str | None, request_id: str | None = None
    ) -> None:
        """Add a "delayed" or "queued" event, unless it would be a repeat.

        It is a repeat if the timeline has the same text, followed only by other such events.
        """
        of = events.c.request_id == request_id if request_id else events.c.run_id == run_id
        latest = sa.select(events.c.kind, events.c.summary).where(of).order_by(events.c.id.desc())
        for row in tx.execute(latest.limit(500)).all():
            if not row.kind.endswith((".delayed", ".queued")):
                break
            if row.summary == entry.summary:
                return
        tx.emit(entry, run_id, request_id)

    @reads
    def last_id(self, tx: Tx) -> int:
        return tx.execute(sa.select(sa.func.max(events.c.id))).scalar() or 0

    @reads
    def following(self, tx: Tx, id: int, limit: int) -> Sequence[Event] | None:
        """Return the events after `id`.

        Returns None if the ledger has no event at or after `id`, which means that a failover lost
        them.
        """
        rows = tx.execute(_FROM, {"first": id, "limit": limit + 1}).all()
        if id and not rows:
            return None
        return [Event.model_validate(row._mapping) for row in rows if row.id > id]

    @reads
    def by_relation(self, tx: Tx, batch: Sequence[Event]) -> dict[Relation, Sequence[Event]]:
        """Group events by who may see them. An event is listed under each of its relations.

        `batch` must be in order of id.
        """
        relations = defaultdict(set)
        span = {"first": batch[0].id, "last": batch[-1].id}
        for column, id, how, name in tx.execute(relations_of_events(), span):
            relations[column, id].add((how, name))
        found = defaultdict(list)
        for event in batch:
            for relation in (
                relations["run_id", event.run_id] | relations["request_id", event.request_id]
            ):
                found[relation].append(event)
        return {**found, ADMINS: batch}

    @reads
    def list(
        self,
        tx: Tx,
        /,
        viewer: Viewer = None,
        after: int = 0,
        limit: int = 500,
        last: int | None = None,
        **of: str,
    ) -> list[Event]:
        """List events, oldest first, up to `last`. `of` may give a `run_id` or `request_id`."""
        query = sa.select(events).where(events.c.id > after, sees_event(viewer)).filter_by(**of)
        if last is not None:
            query = query.where(events.c.id <= last)
        rows = tx.execute(query.order_by(events.c.id).limit(limit))
        return [Event.model_validate(row._mapping) for row in rows]

    @reads
    def latest(self, tx: Tx, run_id: str, limit: int, before: int | None) -> Sequence[Event]:
        """List a run's events, newest first, from just before the event `before` if it is given."""
        query = sa.select(events).where(events.c.run_id == run_id).order_by(events.c.id.desc())
        rows = tx.execute((query.where(events.c.id < before) if before else query).limit(limit))
        return [Event.model_validate(row._mapping) for row in rows]
