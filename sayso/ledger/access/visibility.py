"""Who sees which runs, requests and events. A viewer of `None` is Sayso itself, and sees all.

A person sees a run or request if they started it, were asked about it, or are an admin. A service
sees what it opened. Each such reason, with the name that it applies to, is a relation. The API
answers 404 for what a viewer may not see, except that trying to decide it is a 403.

An end user has no relations. They see the top-level runs that their service opened for them, and
those of the runs' requests that name `end_user`.

The rule is offered in two forms. `sees_*` are SQL conditions that filter rows for one viewer.
`relations_of_*` select the relations of given rows, so that one query can serve many viewers.
"""

import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Literal, NamedTuple

import sqlalchemy as sa

from sayso.core.people.end_users import END_USER
from sayso.core.people.principals import Principal
from sayso.ledger.db.database import Tx
from sayso.ledger.db.schema import audience, events, requests, runs
from sayso.ledger.db.sqlite import Sqlite

Condition = sa.ColumnElement[bool]
Viewer = Principal | None
How = Literal["admin", "opened", "started", "asked"]
Relation = tuple[How, str]
"""Why someone sees a run or request, and under what name, such as `("asked", "finance")`."""
ANY_PERSON = "*"
# `in_all_history` starts its query from the viewer's own runs or requests if there are fewer than
# this many.
_FEW = 5000
ADMINS: Relation = ("admin", "")
"""The relation that admins have to every run, request and event."""


class _Source(NamedTuple):
    """Where one kind of relation is stored: the columns for the id and for the name."""

    id: sa.Column[str]
    name: sa.Column[str]


_OF_RUN: Mapping[How, _Source] = {
    "opened": _Source(runs.c.id, runs.c.opened_by),
    "started": _Source(runs.c.id, runs.c.started_by),
    "asked": _Source(audience.c.run_id, audience.c.name),
}
_OF_REQUEST: Mapping[How, _Source] = {
    "opened": _Source(requests.c.id, requests.c.opened_by),
    "started": _Source(requests.c.id, requests.c.started_by),
    "asked": _Source(audience.c.request_id, audience.c.name),
}
_KEYS: sa.BindParameter[str] = sa.bindparam("keys", expanding=True)
# An event has the relations of both its run and its request. `visible_events` then withholds some
# events from people who were only asked.
_OF_EVENT = {events.c.run_id: _OF_RUN, events.c.request_id: _OF_REQUEST}
ASKS_END_USER = sa.exists().where(
    audience.c.request_id == requests.c.id, audience.c.name == END_USER
)
ASKS_ONLY_END_USER = ASKS_END_USER & ~sa.exists().where(
    audience.c.request_id == requests.c.id, audience.c.name != END_USER
)


def names_of(viewer: Principal) -> list[str]:
    """List the names under which a request may concern this viewer."""
    return [viewer.name, ANY_PERSON, *viewer.groups] if viewer.role == "person" else [viewer.name]


def _names_by_relation(viewer: Principal) -> dict[How, list[str]]:
    if viewer.role != "person":
        return {"opened": [viewer.name]}
    return {"started": [viewer.name], "asked": names_of(viewer)}


def relations_of(viewer: Principal) -> set[Relation]:
    """Return the relations under which a viewer sees things."""
    if viewer.admin:
        return {ADMINS}
    return {(how, name) for how, names in _names_by_relation(viewer).items() for name in names}


@functools.cache
def relations_of_events() -> sa.Executable:
    """Select who is related to the runs and requests of the events with ids `first` to `last`.

    Each row has the event's column ("run_id" or "request_id"), that column's value, and the
    relation's kind and name.
    """
    chosen = events.c.id.between(sa.bindparam("first"), sa.bindparam("last"))
    return sa.union(
        *(
            sa.select(sa.literal(column.name), id, sa.literal(how), name).where(
                id.in_(sa.select(column).where(chosen)), name.is_not(None)
            )
            for column, sources in _OF_EVENT.items()
            for how, (id, name) in sources.items()
        )
    )


@functools.cache
def relations_of_requests(key: sa.Column[str]) -> sa.Executable:
    """Select `key`, relation and creation time for each request whose `key` is one of `keys`."""
    return sa.union_all(
        *(
            sa.select(key, sa.literal(how), name, requests.c.created_at).where(
                key.in_(_KEYS), id == requests.c.id
            )
            for how, (id, name) in _OF_REQUEST.items()
        )
    )


@functools.cache
def relations_of_runs(*kinds: How) -> sa.Executable:
    """Select id, relation and creation time for each run in `keys`, for these kinds of relation."""
    return sa.union(
        *(
            sa.select(runs.c.id, sa.literal(how), name, runs.c.created_at).where(
                runs.c.id.in_(_KEYS), id == runs.c.id
            )
            for how, (id, name) in _OF_RUN.items()
            if how in kinds
        )
    )


@functools.lru_cache(1024)
def asked(viewer: Principal) -> Condition:
    """Match the requests of which the viewer is, or has been, an approver."""
    return _related(requests.c.id, _OF_REQUEST["asked"], _is_for(viewer, "asked", _OF_REQUEST))


@functools.lru_cache(1024)
def sees_run(viewer: Viewer) -> Condition:
    if viewer and viewer.end_user:
        return _is_of_end_user(viewer, runs) & runs.c.parent_id.is_(None)
    return _sees(viewer, {runs.c.id: _OF_RUN})


def owns_run(viewer: Viewer) -> Condition:
    """Match the runs that the viewer sees whole, and not just through the requests put to them."""
    if viewer is None or viewer.admin:
        return sa.true()
    return _is_for(viewer, "started" if viewer.role == "person" else "opened", _OF_RUN)


@functools.lru_cache(1024)
def sees_request(viewer: Viewer) -> Condition:
    if viewer and viewer.end_user:
        run = runs.alias()
        is_theirs = sa.exists().where(run.c.id == requests.c.run_id, _is_of_end_user(viewer, run))
        named = audience.c.name == END_USER
        return is_theirs & _related(requests.c.id, _OF_REQUEST["asked"], named)
    return _sees(viewer, {requests.c.id: _OF_REQUEST})


@functools.lru_cache(1024)
def sees_event(viewer: Viewer) -> Condition:
    return _sees(viewer, _OF_EVENT)


@contextmanager
def in_all_history(
    tx: Tx, viewer: Viewer, id: sa.Column[str] = requests.c.id
) -> Iterator[Condition]:
    """Yield the equivalent of `sees_request` or `sees_run`, for a query over the whole table.

    Given the usual condition, PostgreSQL first reads all of `audience`. This condition starts from
    the viewer's own rows if there are few, and otherwise checks each row as the query reaches it.
    Statements in the block are not prepared, because the best plan depends on the viewer.
    """
    backend, of_runs = tx.db.backend, id is runs.c.id
    usual = sees_run(viewer) if of_runs else sees_request(viewer)
    if isinstance(backend, Sqlite):
        yield usual
        return
    with backend.unprepared(tx.connection):
        if viewer is None or viewer.admin or viewer.role != "person":
            yield usual
            return
        sources = _OF_RUN if of_runs else _OF_REQUEST
        relations = [
            (sources[how], _is_for(viewer, how, sources)) for how in _names_by_relation(viewer)
        ]
        own = sa.union_all(
            *(sa.select(of.id).where(named).correlate(None) for of, named in relations)
        )
        if tx.first(sa.select(sa.func.count()).select_from(own.limit(_FEW).subquery()))[0] < _FEW:
            yield id.in_(own)
        else:
            yield sa.or_(*(_related(id, of, named, row_by_row=True) for of, named in relations))


def _sees(viewer: Viewer, ids: Mapping[sa.Column[str], Mapping[How, _Source]]) -> Condition:
    if viewer is None or viewer.admin:
        return sa.true()
    return sa.or_(
        *(
            _related(id, sources[how], _is_for(viewer, how, sources))
            for id, sources in ids.items()
            for how in _names_by_relation(viewer)
        )
    )


def _is_of_end_user(viewer: Principal, run: sa.FromClause) -> Condition:
    theirs = (run.c.opened_by == viewer.service) & (run.c.end_user == viewer.end_user)
    return theirs & (run.c.created_at >= viewer.since) if viewer.since else theirs


def _is_for(viewer: Principal, how: How, sources: Mapping[How, _Source]) -> Condition:
    """Match the rows that the viewer opened, started or was asked about, as `how` says.

    A viewer does not see what an earlier holder of their name started or opened.
    """
    column, names = sources[how].name, _names_by_relation(viewer)[how]
    named = column == names[0] if len(names) == 1 else column.in_(names)
    if viewer.since and how != "asked":
        return named & (column.table.c.created_at >= viewer.since)
    return named


def _related(
    id: sa.Column[str], source: _Source, named: Condition, *, row_by_row: bool = False
) -> Condition:
    if source.id is id:
        return named
    if row_by_row:  # An offset keeps PostgreSQL from hashing the whole subquery.
        return sa.select(source.id).where(source.id == id, named).offset(0).exists()
    return sa.exists().where(source.id == id, named)
