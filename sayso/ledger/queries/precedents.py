"""What people have decided about calls, for suggesting rules."""

import sqlalchemy as sa

from sayso.core.calls.subjects import Subject
from sayso.core.requests.precedents import Precedent, precedent_of
from sayso.core.requests.state import RequestState
from sayso.ledger.db import values
from sayso.ledger.db.database import Store, Tx, reads
from sayso.ledger.db.schema import calls, requests

MOST_APPROVALS = 5000
_WAITED = sa.and_(
    requests.c.kind == "approval",
    requests.c.settled_at.is_not(None),
    requests.c.expires_at > requests.c.created_at,
)
# Matches the requests that were rejected or may have been edited. A changed preview also makes a
# new revision, so `precedent_of` checks whether there really was an edit.
_MAY_BE_REFUSED = sa.or_(
    requests.c.status == "rejected", sa.func.coalesce(requests.c.revision, 2) > 1
)


class Precedents(Store):
    @reads
    def latest(self, tx: Tx) -> list[Precedent]:
        """Read the latest approvals and all rejections and edits, oldest first.

        Erased calls are left out, even if they were rejected.
        """
        query = (
            sa.select(*requests.c["settled_at", "id", "state"], values.body_of(calls.c.proposed))
            .join(calls, calls.c.id == requests.c.call_id)
            .where(_WAITED, calls.c.erased_at.is_(None))
        )
        approved = query.where(requests.c.status == "approved", ~_MAY_BE_REFUSED)
        newest = approved.order_by(requests.c.settled_at.desc()).limit(MOST_APPROVALS)
        rows = [*tx.execute(newest), *tx.execute(query.where(_MAY_BE_REFUSED))]
        found = (
            precedent_of(RequestState.model_validate_json(state), Subject.model_validate(body))
            for _, _, state, body in sorted(rows, key=lambda row: row[:2])
        )
        return list(filter(None, found))

    @reads
    def newest(self, tx: Tx) -> str | None:
        """Return the id of the most recently settled approval request that had to wait."""
        query = sa.select(requests.c.id).where(_WAITED).order_by(requests.c.settled_at.desc())
        return tx.execute(query.limit(1)).scalar()
