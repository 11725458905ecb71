"""The queries behind the web inbox."""

from collections.abc import Collection
from datetime import datetime
from functools import partial
from typing import Any

import sqlalchemy as sa

from sayso.core.people.principals import Principal
from sayso.core.requests.permissions import permissions
from sayso.core.requests.state import Request, RequestState
from sayso.core.runs import timeline
from sayso.core.runs.run import Cursor, Event, Page
from sayso.ledger.access.visibility import Condition, asked, in_all_history, sees_request
from sayso.ledger.db.database import Store, Tx, reads
from sayso.ledger.db.paging import page
from sayso.ledger.db.schema import audience, events, requests
from sayso.ledger.queries.searching import in_order, searched
from sayso.ledger.requests import receipts
from sayso.ledger.requests.pending_index import pending_page
from sayso.ledger.requests.views import VIEW, matching, view

_SPARE = 100
_RECENT = 500
_LONGEST_HISTORY = 200


class Inbox(Store):
    @reads
    def waiting(
        self, tx: Tx, /, person: Principal, now: datetime, limit: int = 50, **only: Any
    ) -> Page[Request]:
        """List the requests that await this person, soonest deadline first unless `backwards`."""
        backwards = only.pop("backwards", False)
        ids = _waiting(tx, person, now, limit + 1, backwards, **only)
        query = VIEW.where(requests.c.id.in_(ids))
        return page(tx, query, requests.c.expires_at, limit, None, backwards).map(view)

    @reads
    def count(self, tx: Tx, person: Principal, now: datetime, most: int) -> int:
        """Count the requests that await this person, stopping at `most` to bound the cost."""
        return len(_waiting(tx, person, now, most, False))

    @reads
    def settled(
        self, tx: Tx, /, viewer: Principal, limit: int = 50, cursor: Cursor = None, **only: Any
    ) -> Page[Request]:
        """List settled requests, the most recent first unless `backwards`."""
        read = partial(in_order, tx, requests.c.settled_at, not only.pop("backwards", False))
        q = only.pop("q", None)
        with in_all_history(tx, viewer) as seen:
            where = [requests.c.settled_at.is_not(None), seen, *matching(None, **only)]
            return searched(tx, read, VIEW, where, q, limit, cursor, settled_too=True).map(view)

    @reads
    def names(self, tx: Tx, viewer: Principal) -> tuple[set[str], set[str]]:
        """Return the agents and tools of recent requests, for filters."""
        recent = sa.select(requests.c.id).order_by(requests.c.created_at.desc()).limit(_RECENT)
        query = sa.select(requests.c.agent, requests.c.tool).distinct()
        rows = tx.execute(query.where(requests.c.id.in_(recent), sees_request(viewer))).all()
        return {row.agent for row in rows}, {row.tool for row in rows if row.tool}

    @reads
    def steps_before(self, tx: Tx, request: Request, limit: int) -> list[Event]:
        """Read what the run last said, did and was told before it opened this request."""
        if request.run_id is None:
            return []
        opened = sa.select(sa.func.min(events.c.id)).where(events.c.request_id == request.id)
        return _latest(
            tx,
            limit,
            events.c.run_id == request.run_id,
            events.c.id < opened.scalar_subquery(),
            events.c.kind.not_in(["run.started", "call.started"]),
            sa.or_(events.c.kind == "request.opened", ~events.c.kind.startswith("request.")),
            events.c.call_id.is_distinct_from(request.call_id),
        )

    @reads
    def queued(self, tx: Tx, ids: Collection[str]) -> dict[str, list[str]]:
        """Describe the decisions on these requests that no worker has judged, oldest first."""
        found = {id: receipts.queued(tx, id) for id in ids}
        return {
            id: [timeline.signal_queued(each.by, each.action).summary for each in queued]
            for id, queued in found.items()
        }

    @reads
    def history(self, tx: Tx, request: Request) -> list[Event]:
        """Return a request's own events, and the later events of its call."""
        ours = events.c.request_id == request.id
        if request.run_id:
            of_call = sa.and_(events.c.call_id == request.call_id, events.c.kind != "call.assessed")
            ours = sa.and_(events.c.run_id == request.run_id, sa.or_(ours, of_call))
        return _latest(tx, _LONGEST_HISTORY, ours)


def _waiting(
    tx: Tx,
    person: Principal,
    now: datetime,
    most: int,
    backwards: bool,
    cursor: Cursor = None,
    **only: Any,
) -> list[str]:
    """List the ids of the requests that await this person.

    SQL finds the candidates, and `permissions` checks any that SQL cannot be sure of.
    """
    # Parsing states is most of the cost, so select a state only where it matters. A request that
    # asks this person awaits them, unless they started it, someone has voted, a decider goes first,
    # or a seat may have moved.
    matters = sa.or_(
        requests.c.started_by == person.name,
        requests.c.untouched.is_not(True),
        requests.c.delegable
        & sa.exists().where(audience.c.request_id == requests.c.id, audience.c.name == person.name),
    )
    state = sa.case((matters, requests.c.state)).label("state")
    query = sa.select(requests.c.id, requests.c.expires_at, state)
    q, read = only.pop("q", None), partial(pending_page, tx, person, backwards)
    conditions = [requests.c.expires_at > now, asked(person), *matching(None, **only)]
    found: list[str] = []
    while True:
        size = most - len(found) + _SPARE
        batch = searched(tx, read, query, conditions, q, size, cursor)
        found += (
            id
            for id, _, text in batch.items
            if text is None
            or permissions(RequestState.model_validate_json(text), person, now).awaited
        )
        if len(found) >= most or not (cursor := batch.next_cursor):
            return found[:most]


def _latest(tx: Tx, limit: int, *conditions: Condition) -> list[Event]:
    query = sa.select(events).where(*conditions).order_by(events.c.id.desc()).limit(limit)
    return [Event.model_validate(row._mapping) for row in reversed(tx.execute(query).all())]
