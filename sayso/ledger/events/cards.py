"""Finding the requests whose cards are out of date.

A card is the message that a channel, such as Slack, has posted about a request.
"""

from collections.abc import Sequence

import sqlalchemy as sa

from sayso.core.requests.state import RequestState
from sayso.core.runs.run import Event
from sayso.ledger.db.database import Store, Tx, reads
from sayso.ledger.db.schema import requests

_OF_PENDING = (
    *("decision.accepted", "decider.opinion", "request.reassigned"),
    *("call.delayed", "call.resumed"),
)


class Cards(Store):
    @reads
    def changed_by(self, tx: Tx, events: Sequence[Event]) -> list[tuple[RequestState, int]]:
        """Return each request whose card these events change, with the last such event's id."""
        voted = {e.request_id: e.id for e in events if e.kind in _OF_PENDING}
        called = {e.data["call_id"]: e.id for e in events if "call_id" in e.data}
        # A vote counts here only while its request is pending. The notice that a request has
        # settled updates its card anyway.
        changed = requests.c.id.in_(voted)
        query = sa.select(requests.c.state).where(changed | requests.c.call_id.in_(called))
        found = []
        for state in map(RequestState.model_validate_json, tx.execute(query).scalars()):
            if state.pending:
                mark = voted.get(state.id, 0)
            else:
                mark = called.get(state.call_id, 0) if state.status == "approved" else 0
            found += [(state, mark)] if mark else []
        return found
