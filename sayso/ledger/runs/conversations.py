"""Reading conversations, which are runs and their follow-ups, in one query however long."""

import functools
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from sayso.core.errors import NotFound
from sayso.core.people.principals import Principal
from sayso.core.runs.conversation import Link, Member, conversation_through
from sayso.core.runs.run import Run
from sayso.ledger.access.visibility import Viewer, in_all_history, owns_run, sees_run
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


class End(NamedTuple):
    """The run that a conversation goes on from."""

    run: Run
    follow_ups: int
    """How many it has already. These are other people's branches."""


_LATER = runs.alias("later_run")
_FOLLOW_UPS = sa.select(sa.func.count()).where(_LATER.c.continues == runs.c.id)
_EXISTS = sa.select(runs.c.id).where(runs.c.id == _ID)


@functools.lru_cache(1024)
def _end_for(viewer: Principal) -> sa.Executable:
    own = sees_run(viewer) if viewer.end_user else owns_run(viewer)
    goes_on = sa.exists().where(
        _LATER.c.continues == runs.c.id, _LATER.c.opened_by == runs.c.opened_by
    )
    newest = sa.select(runs.c.id).where(runs.c.first_id == _ID, own, ~goes_on).correlate(None)
    newest = newest.order_by(runs.c.created_at.desc()).limit(1)
    query = VIEW.add_columns(_FOLLOW_UPS.scalar_subquery().label("follow_ups"))
    return query.where(runs.c.id == sa.func.coalesce(newest.scalar_subquery(), _ID), own)


class Conversations(Store):
    @reads
    def end(self, tx: Tx, first_id: str, viewer: Principal) -> End | None:
        """Find the newest run of a conversation that is the viewer's, or None if it has not begun.

        Raises `NotFound` if the conversation is someone else's.
        """
        # Look for the first run first, or one that began in between would seem to be another's.
        has_begun = tx.first(_EXISTS, id=first_id)
        if has_begun and not (row := tx.first(_end_for(viewer), id=first_id)):
            raise NotFound(f"There is no such conversation that {viewer.name} can see.")
        return End(view(row), row.follow_ups) if has_begun else None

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
