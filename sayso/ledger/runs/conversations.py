"""Reading conversations, which are runs and their follow-ups, in one query however long."""

import functools
from collections.abc import Collection

import sqlalchemy as sa

from sayso.core.runs.conversation import Link, Member, conversation_through
from sayso.core.runs.run import Run
from sayso.ledger.access.visibility import Viewer, in_all_history
from sayso.ledger.db.database import Store, Tx, reads
from sayso.ledger.db.schema import runs
from sayso.ledger.runs.views import VIEW, view

_ID = sa.bindparam("id", type_=runs.c.id.type)


def _from(first: sa.ColumnElement[str]) -> sa.CTE:
    """Select a run, its follow-ups, theirs, and so on."""
    later = sa.select(runs.c.id).where(runs.c.id == first).cte("later", recursive=True)
    return later.union(sa.select(runs.c.id).where(runs.c.continues == later.c.id))


@functools.cache
def _tree() -> sa.CTE:
    start = sa.select(runs.c.id, runs.c.continues)
    earlier = start.where(runs.c.id == _ID).cte("earlier", recursive=True)
    earlier = earlier.union(start.where(runs.c.id == earlier.c.continues))
    return _from(sa.select(earlier.c.id).where(earlier.c.continues.is_(None)).scalar_subquery())


def from_run(tx: Tx, run_id: str) -> list[str]:
    """List a run and every run that goes on from it."""
    return list(tx.execute(sa.select(_from(_ID).c.id), {"id": run_id}).scalars())


_LATER = runs.alias("later_run")
_NEWEST = (
    sa.select(_LATER.c.id)
    .where(_LATER.c.first_id == _ID, ~sa.exists().where(runs.alias().c.continues == _LATER.c.id))
    .order_by(_LATER.c.created_at.desc())
    .limit(1)
)
_LAST = VIEW.where(runs.c.id == sa.func.coalesce(_NEWEST.scalar_subquery(), _ID))


class Conversations(Store):
    @reads
    def last(self, tx: Tx, first_id: str) -> Run | None:
        """Read the run that was added to a conversation last."""
        return view(row) if (row := tx.first(_LAST, id=first_id)) else None

    @reads
    def through(self, tx: Tx, run_id: str, viewer: Viewer) -> list[Link]:
        """List the conversation that a run is in. The caller checks that the viewer sees it."""
        facts = *runs.c["id", "continues", "created_at"], runs.c.erased_at.is_not(None)
        with in_all_history(tx, viewer, runs.c.id) as seen:
            query = sa.select(*facts, seen).where(runs.c.id.in_(sa.select(_tree().c.id)))
            tree = [Member(*row) for row in tx.execute(query, {"id": run_id})]
        return conversation_through(run_id, tree)

    @reads
    def runs(self, tx: Tx, ids: Collection[str]) -> dict[str, Run]:
        return {row.id: view(row) for row in tx.execute(VIEW.where(runs.c.id.in_(ids)))}

    @reads
    def follow_ups(self, tx: Tx, run_id: str) -> list[str]:
        """List the runs that directly continue a run, whoever may see them."""
        return list(tx.execute(sa.select(runs.c.id).where(runs.c.continues == run_id)).scalars())
