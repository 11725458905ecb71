"""Grants, and the count of their uses."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Protocol

import sqlalchemy as sa

from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Call, Terms
from sayso.core.people.principals import Principal
from sayso.core.requests.decisions import Decision
from sayso.core.requests.grants import Grant
from sayso.core.requests.seats import Starters
from sayso.core.requests.state import RequestState
from sayso.core.runs import timeline
from sayso.core.runs.run import Cursor, Page
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.paging import page
from sayso.ledger.db.schema import grants, runs


class Meets(Protocol):
    """What the ledger must ask the runtime, to apply earlier decisions to a new call."""

    def __call__(
        self, grant: Grant, subject: Subject, rules: Sequence[Terms], starters: Starters
    ) -> tuple[str, ...]:
        """Return the names of the call's rules that a grant satisfies."""

    def names_of(self, call: Call) -> tuple[str, ...]:
        """Return all the names of the call's tool, which has several if it was renamed."""


_USABLE = sa.and_(
    grants.c.revoked_at.is_(None),
    sa.or_(grants.c.uses.is_(None), grants.c.used < grants.c.uses),
)
# The fixed order keeps two transactions from deadlocking on the same grants.
_CANDIDATES = (
    sa.select(grants.c.terms)
    .where(
        grants.c.agent == sa.bindparam("agent"),
        grants.c.tool.in_(sa.bindparam("names", expanding=True)),
        sa.or_(grants.c.run_id.is_(None), grants.c.run_id == sa.bindparam("run_id")),
        sa.or_(grants.c.expires_at.is_(None), grants.c.expires_at > sa.bindparam("now")),
        _USABLE,
    )
    .order_by(grants.c.created_at, grants.c.id)
)
_GRANTS = sa.select(grants, runs.c.ended_at).outerjoin(runs, runs.c.id == grants.c.run_id)


def add(tx: Tx, grant: Grant, run_id: str | None, subject: Subject) -> None:
    columns = grant.model_dump(include=set(grants.c.keys()))
    columns |= {"run_id": subject.session} if grant.session else {}
    if tx.insert_new(grants, giver=grant.by, terms=grant.model_dump_json(), **columns):
        tx.emit(timeline.grant_given(grant), run_id, grant.request_id)


def spend(tx: Tx, state: RequestState, subject: Subject, meets: Meets) -> tuple[Decision, ...]:
    """Apply standing grants to a new request, and return the votes that they cast.

    Grants are tried oldest first, and one is used only if it meets a rule that is still unmet. The
    use is not given back, even if a decider or another rule's approver then rejects the request.
    """
    if state.kind != "approval" or not state.pending:
        return ()
    decisions: list[Decision] = []
    for grant in _candidates(tx, subject, meets, state.run_id, state.created_at):
        met = {name for decision in decisions for name in decision.rules}
        rules = tuple(
            name for name in meets(grant, subject, state.rules, state.starters) if name not in met
        )
        if not rules:
            continue
        # The condition is checked again under the row's lock, so no use is given twice.
        take = grants.update().where(grants.c.id == grant.id, _USABLE)
        if tx.execute(take.values(used=grants.c.used + 1)).rowcount:
            decisions.append(grant.vote(rules, state.created_at))
    return tuple(decisions)


def _candidates(
    tx: Tx, subject: Subject, meets: Meets, run_id: str | None, now: datetime
) -> list[Grant]:
    if (call := subject.call) is None:
        return []
    wanted = {
        "agent": call.agent,
        "names": meets.names_of(call),
        "run_id": run_id or subject.session,
    }
    terms = tx.execute(_CANDIDATES, {**wanted, "now": now}).scalars()
    return [each for each in map(Grant.model_validate_json, terms) if each.server == call.server]


def _grant(row: Any, now: datetime) -> Grant:
    grant = Grant.model_validate_json(row.terms)
    return grant.as_of(now, row.used, revoked=bool(row.revoked_at), run_ended=bool(row.ended_at))


class Grants(Store):
    @reads
    def would_meet(
        self, tx: Tx, subject: Subject, meets: Meets, starter: str, now: datetime
    ) -> set[str]:
        """Name the rules of an external call that grants would meet, without using any grant."""
        found = _candidates(tx, subject, meets, None, now)
        terms = subject.verdict.terms if subject.verdict else ()
        return {name for grant in found for name in meets(grant, subject, terms, (starter,))}

    @reads
    def get(self, tx: Tx, id: str, now: datetime) -> Grant | None:
        row = tx.first(_GRANTS.where(grants.c.id == id))
        return _grant(row, now) if row else None

    @reads
    def list(
        self,
        tx: Tx,
        viewer: Principal,
        now: datetime,
        limit: int = 50,
        cursor: Cursor = None,
        *,
        revoked: bool = False,
    ) -> Page[Grant]:
        """List the viewer's grants, or everyone's for an admin, newest first."""
        query = _GRANTS if revoked else _GRANTS.where(grants.c.revoked_at.is_(None))
        if not viewer.admin:
            query = query.where(grants.c.giver == viewer.name)
        return page(tx, query, grants.c.created_at, limit, cursor).map(lambda row: _grant(row, now))

    @writes
    def revoke(self, tx: Tx, grant: Grant, by: str) -> None:
        update = grants.update().where(grants.c.id == grant.id, grants.c.revoked_at.is_(None))
        if tx.execute(update.values(revoked_at=tx.now)).rowcount:
            tx.emit(timeline.grant_revoked(grant, by), grant.run_id, grant.request_id)
