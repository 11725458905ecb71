"""Finding the requests whose cards have gone out of date, by following the events."""

from dataclasses import dataclass

import sqlalchemy as sa

from sayso.core.requests import RequestState
from sayso.ledger.database import Store, Tx, reads, writes
from sayso.ledger.schema import cursors, events, requests

_CURSOR = "cards"
_AT_ONCE = 500
_POSITION = sa.select(cursors.c.event_id).where(cursors.c.id == _CURSOR)
_NEWEST = sa.select(sa.func.coalesce(sa.func.max(events.c.id), 0))
_VOTES = ("decision.accepted", "decider.opinion")
_CANCELS = ("run.cancelling", "run.reset")


@dataclass(frozen=True)
class Batch:
    requests: list[tuple[RequestState, int]]
    """Each with the last event that changed what its card should show."""
    last_event_id: int


class Cards(Store):
    @writes
    def begin(self, tx: Tx) -> None:
        """Start from now, unless a worker has started before."""
        tx.insert_new(cursors, id=_CURSOR, event_id=tx.execute(_NEWEST).scalar())

    @reads
    def outdated(self, tx: Tx) -> Batch | None:
        """Read the next events, or return None if there are none."""
        after = tx.execute(_POSITION).scalar_one()
        unread = sa.select(events).where(events.c.id > after).order_by(events.c.id)
        if not (rows := tx.execute(unread.limit(_AT_ONCE)).all()):
            return None
        voted = {row.request_id: row.id for row in rows if row.kind in _VOTES}
        cancelled = {row.run_id: row.id for row in rows if row.kind in _CANCELS}
        called = {row.data["call_id"]: row.id for row in rows if "call_id" in row.data}
        # A request that has just settled gets a notice of its own, from its workflow.
        changed = requests.c.id.in_(voted) | requests.c.run_id.in_(cancelled)
        query = sa.select(requests.c.state).where(changed | requests.c.call_id.in_(called))
        found = []
        for state in map(RequestState.model_validate_json, tx.execute(query).scalars()):
            if state.pending:
                mark = max(voted.get(state.id, 0), cancelled.get(state.run_id, 0))
            else:
                mark = called.get(state.call_id, 0) if state.status == "approved" else 0
            found += [(state, mark)] if mark else []
        return Batch(found, rows[-1].id)

    @writes
    def advance(self, tx: Tx, event_id: int) -> None:
        """Move the cursor. If a slower worker moves it back, some notices are only tried again."""
        tx.update(cursors, _CURSOR, event_id=event_id)
