"""The queries behind the overview, which reads at most the latest 5,000 settled requests."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import sqlalchemy as sa

from sayso.core.calls.verdicts import Terms
from sayso.core.people.principals import Principal
from sayso.core.requests.state import RequestState
from sayso.core.requests.statistics import Settled
from sayso.ledger.access.visibility import in_all_history, sees_request
from sayso.ledger.db import values
from sayso.ledger.db.database import Store, Tx, reads
from sayso.ledger.db.schema import calls, requests

MOST_READ = 5000


class Statistics(Store):
    """Each figure covers only the requests that the viewer may see."""

    @reads
    def pending_by_age(
        self, tx: Tx, viewer: Principal, now: datetime, limits: Sequence[float]
    ) -> list[int]:
        """Count pending requests by age: up to each of `limits` seconds, and then beyond."""
        younger = (requests.c.created_at > now - timedelta(seconds=limit) for limit in limits)
        query = sa.select(*(sa.func.count().filter(young) for young in younger), sa.func.count())
        totals = tx.first(query.where(requests.c.status == "pending", sees_request(viewer)))
        return [total - before for before, total in zip([0, *totals], totals, strict=False)]

    @reads
    def settled(self, tx: Tx, viewer: Principal, since: datetime) -> Settled:
        """Summarise the latest `MOST_READ` requests that waited, and were settled after `since`."""
        query = sa.select(requests.c.state).where(
            requests.c.settled_at >= since, requests.c.expires_at > requests.c.created_at
        )
        latest = query.order_by(requests.c.settled_at.desc()).limit(MOST_READ)
        with in_all_history(tx, viewer) as seen:
            rows = tx.execute(latest.where(seen)).all()
        found = Settled()
        for row in rows:
            state = RequestState.model_validate_json(row.state)
            edited = any(decision.edited for decision in state.decisions)
            found.add(state, _first_terms(tx, state.call_id) if edited else ())
        return found


def _first_terms(tx: Tx, call_id: str) -> Sequence[Terms]:
    ref = tx.execute(sa.select(calls.c.proposed).where(calls.c.id == call_id)).scalar()
    verdict = values.subject(tx, ref).verdict if ref else None
    return verdict.terms if verdict else ()
