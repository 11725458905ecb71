"""Who sees what, as SQL conditions. A viewer of `None` is Sayso itself."""

import functools

import sqlalchemy as sa

from sayso.core.people import Principal
from sayso.ledger.schema import audience, events, requests, runs

Condition = sa.ColumnElement[bool]
Viewer = Principal | None
ANY_PERSON = "*"


def names_of(viewer: Principal) -> list[str]:
    """List the names under which a request may concern this viewer."""
    return [viewer.name, ANY_PERSON, *viewer.groups] if viewer.role == "person" else [viewer.name]


@functools.lru_cache(1024)
def asked(viewer: Principal, link: Condition = audience.c.request_id == requests.c.id) -> Condition:
    """Match the requests of which the viewer is, or has been, an approver."""
    return sa.exists().where(link, audience.c.name.in_(names_of(viewer)))


@functools.lru_cache(1024)
def sees_run(viewer: Viewer) -> Condition:
    return _sees(viewer, runs, audience.c.run_id == runs.c.id)


@functools.lru_cache(1024)
def sees_request(viewer: Viewer) -> Condition:
    return _sees(viewer, requests, audience.c.request_id == requests.c.id)


@functools.lru_cache(1024)
def sees_event(viewer: Viewer) -> Condition:
    if viewer is None or viewer.admin:
        return sa.true()
    return sa.or_(
        sa.exists().where(runs.c.id == events.c.run_id, sees_run(viewer)),
        sa.exists().where(requests.c.id == events.c.request_id, sees_request(viewer)),
    )


def _sees(viewer: Viewer, table: sa.Table, link: Condition) -> Condition:
    if viewer is None or viewer.admin:
        return sa.true()
    if viewer.role != "person":
        return table.c.opened_by == viewer.name
    return sa.or_(table.c.started_by == viewer.name, asked(viewer, link))
