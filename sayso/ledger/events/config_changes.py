"""Recording changes to the config and to people, as events that belong to no run or request."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from sayso.core.runs.run import Event
from sayso.core.runs.timeline import NewEvent
from sayso.ledger.db import locks
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.schema import events

_VERSION, _FILES = "config", "config files"
IS_CHANGE = sa.and_(events.c.run_id.is_(None), events.c.request_id.is_(None))
_EVENTS = sa.select(events).where(IS_CHANGE)


class Changes(Store):
    @writes
    def record(self, tx: Tx, outline: Any, describe: Callable[[Any], NewEvent]) -> None:
        """Record a config if it differs from the last one recorded.

        When several processes load the same new config, only the first adds an event.
        """
        before = locks.lock(tx, _VERSION).body
        if before != outline:
            locks.advance(tx, _VERSION, outline)
            if before is not None:
                tx.emit(describe(before), None)

    @reads
    def last_file(self, tx: Tx, file: str) -> Any:
        return (locks.body(tx, _FILES) or {}).get(file)

    @writes
    def note_file(self, tx: Tx, file: str, update: Callable[[Any], Any]) -> None:
        """Replace what is stored about a config file with the result of `update`."""
        known = locks.lock(tx, _FILES).body or {}
        if (new := update(known.get(file))) != known.get(file):
            locks.advance(tx, _FILES, locks.with_latest(known, file, new))

    @reads
    def latest(self, tx: Tx, limit: int) -> list[Event]:
        query = _EVENTS.order_by(events.c.id.desc()).limit(limit)
        return [Event.model_validate(row._mapping) for row in tx.execute(query)]
