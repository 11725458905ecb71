"""Who sees what. A viewer of `None` is Sayso itself.

A run or a request has ties to names, and a viewer sees it if one of those ties is theirs. The rule
is read in two directions: as SQL conditions for one viewer, and as the ties of given events.
"""

import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Literal, NamedTuple

import sqlalchemy as sa

from sayso.core.people.principals import Principal
from sayso.ledger.db.database import Tx
from sayso.ledger.db.schema import audience, events, requests, runs
from sayso.ledger.db.sqlite import Sqlite

Condition = sa.ColumnElement[bool]
Viewer = Principal | None
How = Literal["admin", "opened", "started", "asked"]
Relation = tuple[How, str]
ANY_PERSON = "*"
_FEW = 5000
ADMINS: Relation = ("admin", "")
"""Everything has this tie."""


class _Source(NamedTuple):
    """Where one kind of tie is stored: the id of the run or request, and the name beside it."""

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
# An event has the ties of its run and those of its request. `visible_events` withholds some.
_OF_EVENT = {events.c.run_id: _OF_RUN, events.c.request_id: _OF_REQUEST}


def names_of(viewer: Principal) -> list[str]:
    """List the names under which a request may concern this viewer."""
    return [viewer.name, ANY_PERSON, *viewer.groups] if viewer.role == "person" else [viewer.name]


def _names_by_relation(viewer: Principal) -> dict[How, list[str]]:
    if viewer.role != "person":
        return {"opened": [viewer.name]}
    return {"started": [viewer.name], "asked": names_of(viewer)}


def relations_of(viewer: Principal) -> set[Relation]:
    if viewer.admin:
        return {ADMINS}
    return {(how, name) for how, names in _names_by_relation(viewer).items() for name in names}


@functools.cache
def relations_of_events() -> sa.Executable:
    """Select the ties of the events with ids from `first` to `last`, once for each run and request.

    A row has the name of the event's column, that column's value, and the two parts of the tie.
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
    """Select `key`, the ties and the age of each request whose `key` is one of `keys`."""
    return sa.union_all(
        *(
            sa.select(key, sa.literal(how), name, requests.c.created_at).where(
                key.in_(_KEYS), id == requests.c.id
            )
            for how, (id, name) in _OF_REQUEST.items()
        )
    )


@functools.cache
def relations_of_owners() -> sa.Executable:
    """Select the id of each run in `keys`, the ties that see all of its requests, and its age."""
    owners = {how: source for how, source in _OF_RUN.items() if how != "asked"}
    return sa.union_all(
        *(
            sa.select(id, sa.literal(how), name, runs.c.created_at).where(id.in_(_KEYS))
            for how, (id, name) in owners.items()
        )
    )


@functools.lru_cache(1024)
def asked(viewer: Principal) -> Condition:
    """Match the requests of which the viewer is, or has been, an approver."""
    return _related(requests.c.id, _OF_REQUEST["asked"], _is_for(viewer, "asked", _OF_REQUEST))


@functools.lru_cache(1024)
def sees_run(viewer: Viewer) -> Condition:
    return _sees(viewer, {runs.c.id: _OF_RUN})


@functools.lru_cache(1024)
def sees_request(viewer: Viewer) -> Condition:
    return _sees(viewer, {requests.c.id: _OF_REQUEST})


@functools.lru_cache(1024)
def sees_event(viewer: Viewer) -> Condition:
    return _sees(viewer, _OF_EVENT)


@contextmanager
def in_all_history(
    tx: Tx, viewer: Viewer, id: sa.Column[str] = requests.c.id
) -> Iterator[Condition]:
    """Yield `sees_request` or `sees_run`, for a query that may pass over every row there is.

    For the usual form PostgreSQL reads all of `audience` first. So here it starts from the viewer's
    own rows if those are few, and otherwise looks up each row that it meets. No plan is kept,
    since the best one depends on the values.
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


def _is_for(viewer: Principal, how: How, sources: Mapping[How, _Source]) -> Condition:
    """Match the stored ties of one kind that are the viewer's."""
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
