"""How far each background job has read the events. All workers share one cursor for each job."""

from collections.abc import Awaitable, Callable, Sequence

import sqlalchemy as sa

from sayso.core.runs.run import Event
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.schema import cursors, events

_AT_ONCE = 500
_NEWEST = sa.select(sa.func.coalesce(sa.func.max(events.c.id), 0))


class Cursors(Store):
    @writes
    def begin(self, tx: Tx, job: str) -> None:
        """Create a job's cursor at the newest event, unless the cursor exists."""
        tx.insert_new(cursors, id=job, event_id=tx.execute(_NEWEST).scalar())

    async def consume(
        self,
        job: str,
        kinds: Sequence[str] | None,
        handle: Callable[[list[Event]], Awaitable[None]],
    ) -> None:
        """Pass a job's unread events to `handle`, in batches. With no `kinds`, it gets them all.

        The job moves on only after `handle` returns, so an event may be handled more than once.
        """
        while unread := await self._unread(job, kinds):
            batch, last_id = unread
            if batch:
                await handle(batch)
            await self._advance(job, last_id)
            if len(batch) < _AT_ONCE:
                # Stop at a short batch, or on a busy ledger this loop would never end.
                return

    @reads
    def _unread(
        self, tx: Tx, job: str, kinds: Sequence[str] | None
    ) -> tuple[list[Event], int] | None:
        """Return the next events and the id to advance to, or None at the end."""
        after = tx.first(sa.select(cursors).where(cursors.c.id == job)).event_id
        if (newest := tx.execute(_NEWEST).scalar_one()) == after:
            return None
        # After a failover to a standby that lagged, `newest` may be less than `after`. The cursor
        # then moves back to `newest`, because the later ids will be used again.
        query = sa.select(events).where(events.c.id.between(after + 1, newest))
        query = query.where(events.c.kind.in_(kinds)) if kinds else query
        rows = tx.execute(query.order_by(events.c.id).limit(_AT_ONCE))
        found = [Event.model_validate(row._mapping) for row in rows]
        return found, found[-1].id if len(found) == _AT_ONCE else newest

    @writes
    def _advance(self, tx: Tx, job: str, event_id: int) -> None:
        """Move a cursor. A slower worker may move it back, which only repeats some events."""
        tx.update(cursors, job, event_id=event_id)
