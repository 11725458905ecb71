"""The outbox: the signals, cancels and other items that still have to be sent to Temporal."""

from collections.abc import Collection
from datetime import timedelta

import sqlalchemy as sa

from sayso.core.wire.outbox import Outgoing
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.schema import outbox

# How long an item waits after a worker has tried it. The first wait is `_SENT_WITHIN`, which the
# commit sets in `ledger/db/database.py`.
_RETRY = timedelta(seconds=5)
_DUE = (
    sa.select(outbox.c.id, outbox.c.item)
    .where(outbox.c.due_at <= sa.bindparam("now"))
    .order_by(outbox.c.due_at)
    .limit(sa.bindparam("most"))
)
_THESE = outbox.c.id.in_(sa.bindparam("ids", expanding=True))


class Outbox(Store):
    async def take_due(self, most: int) -> list[Outgoing]:
        """Return the items that the process which committed them has not sent in time.

        Their `due_at` is put off, so that no other worker takes them for a few seconds.
        """
        return await self._take_due(most) if await self._any_is_due() else []

    @reads
    def _any_is_due(self, tx: Tx) -> bool:
        return tx.first(_DUE, now=tx.now, most=1) is not None

    @writes
    def _take_due(self, tx: Tx, most: int) -> list[Outgoing]:
        due = _DUE.with_for_update(skip_locked=True)
        rows = tx.execute(due, {"now": tx.now, "most": most}).all()
        later = outbox.update().where(_THESE).values(due_at=tx.now + _RETRY)
        tx.execute(later, {"ids": [row.id for row in rows]})
        return [Outgoing.model_validate_json(row.item) for row in rows]

    @writes
    def remove(self, tx: Tx, ids: Collection[str]) -> None:
        tx.execute(outbox.delete().where(_THESE), {"ids": list(ids)})
