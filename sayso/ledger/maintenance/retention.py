"""The retention period that is in force.

A longer period applies at once. A shorter period waits a day, because erasure cannot be undone.
"""

from datetime import datetime, timedelta

import sqlalchemy as sa

from sayso.core.base import Record
from sayso.core.runs import timeline
from sayso.ledger.db import locks
from sayso.ledger.db.database import Store, Tx, writes
from sayso.ledger.db.schema import calls, runs

_ROW = "retention"
_WAIT = timedelta(days=1)


class _Kept(Record):
    seconds: float | None = None
    """None means for ever."""
    shorter: float | None = None
    shorter_from: datetime | None = None


class Retention(Store):
    @writes
    def settle(
        self, tx: Tx, wanted: float | None, now: datetime
    ) -> tuple[float | None, str | None]:
        """Apply or schedule the `wanted` period. Return the seconds in force, and any warning."""
        body = locks.lock(tx, _ROW).body
        before = (
            _Kept.model_validate(body) if body else _Kept(seconds=None if _has_any(tx) else wanted)
        )
        after, news = before, None
        if wanted is None or (before.seconds is not None and wanted >= before.seconds):
            after = _Kept(seconds=wanted)
        elif wanted != before.shorter:
            after = before.but(shorter=wanted, shorter_from=now + _WAIT)
            tx.emit(entry := timeline.retention_shortened(wanted, now + _WAIT), None)
            news = entry.summary
        elif before.shorter_from and now >= before.shorter_from:
            after = _Kept(seconds=wanted)
        if after != before or not body:
            locks.advance(tx, _ROW, after.model_dump(mode="json"))
        return after.seconds, news


def _has_any(tx: Tx) -> bool:
    return any(tx.first(sa.select(table.c.id).limit(1)) for table in (runs, calls))
