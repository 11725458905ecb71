"""Reading timelines. Events are written by the transaction that they describe."""

import sqlalchemy as sa

from sayso.core.runs import Event
from sayso.core.timeline import Entry
from sayso.ledger.database import Store, Tx, reads, writes
from sayso.ledger.schema import events
from sayso.ledger.visibility import Viewer, sees_event

TOUCHED_AT_ONCE = 1000
_TOUCHED = (
    sa.select(events.c.id, events.c.kind, events.c.run_id, events.c.request_id)
    .where(events.c.id > sa.bindparam("after"))
    .order_by(events.c.id)
    .limit(TOUCHED_AT_ONCE)
)


class Events(Store):
    @writes
    def add(self, tx: Tx, entry: Entry, run_id: str | None, request_id: str | None = None) -> None:
        """Record an event that goes with no other change in the ledger."""
        tx.emit(entry, run_id, request_id)

    @writes
    def add_unless_said(
        self, tx: Tx, entry: Entry, run_id: str | None, request_id: str | None = None
    ) -> None:
        """Say why nothing is happening, unless the timeline has said so since something did."""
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
    def touched(self, tx: Tx, after: int) -> list[tuple[int, str, str | None, str | None]]:
        """Return the id, kind, run and request of each event after the one given."""
        rows = tx.execute(_TOUCHED, {"after": after})
        return [(row.id, row.kind, row.run_id, row.request_id) for row in rows]

    @reads
    def list(
        self, tx: Tx, /, viewer: Viewer = None, after: int = 0, limit: int = 500, **of: str
    ) -> list[Event]:
        """List events, oldest first. `of` may give a `run_id` or a `request_id`."""
        query = sa.select(events).where(events.c.id > after, sees_event(viewer)).filter_by(**of)
        rows = tx.execute(query.order_by(events.c.id).limit(limit))
        return [Event.model_validate(row._mapping) for row in rows]
