"""Finding the requests whose cards have gone out of date, by following the events."""

from dataclasses import dataclass

import sqlalchemy as sa

from sayso.core.requests import RequestState
from sayso.ledger.cursors import position
from sayso.ledger.database import Store, Tx, reads
from sayso.ledger.schema import events, requests

JOB = "cards"
_AT_ONCE = 500
_VOTES = ("decision.accepted", "decider.opinion", "request.reassigned")
_CANCELS = ("run.cancelling", "run.reset")


@dataclass(frozen=True)
class Batch:
    requests: list[tuple[RequestState, int]]
    """Each with the last event that changed what its card should show."""
    last_event_id: int


class Cards(Store):
    @reads
    def outdated(self, tx: Tx) -> Batch | None:
        """Read the next events, or return None if there are none."""
        after = position(tx, JOB)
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
