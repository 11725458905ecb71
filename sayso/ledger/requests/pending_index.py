"""An index of pending requests by whom they concern, soonest deadline first: the table `queue`.

Without the index, listing the requests of someone who is rarely asked would scan everyone else's.
The index only says where to look. Conditions from `visibility` still decide what a viewer sees.
"""

from typing import Any

import sqlalchemy as sa

from sayso.core.people.principals import Principal
from sayso.core.requests.state import RequestState
from sayso.core.runs.run import Cursor, Page
from sayso.ledger.access.visibility import Condition, names_of
from sayso.ledger.db.database import Tx
from sayso.ledger.db.paging import Select, after, page
from sayso.ledger.db.schema import audience, queue, requests

_ID = sa.bindparam("id", type_=requests.c.id.type)
_CONCERNED = sa.union(
    sa.select(audience.c.name).where(audience.c.request_id == _ID),
    sa.select(requests.c.started_by).where(requests.c.id == _ID),
    sa.select(requests.c.opened_by).where(requests.c.id == _ID),
).subquery()
_FILE = queue.insert().from_select(
    ["request_id", "name", "expires_at"],
    sa.select(requests.c.id, _CONCERNED.c.name, requests.c.expires_at).join_from(
        requests, _CONCERNED, sa.and_(requests.c.id == _ID, _CONCERNED.c.name.is_not(None))
    ),
)


def refile(tx: Tx, before: RequestState | None, now: RequestState) -> None:
    """Update a request's rows in the index. Write the request's own row and its audience first."""
    if before and before.pending:
        tx.write(queue, "delete", {"request_id": now.id})
    if now.pending:
        tx.execute(_FILE, {"id": now.id})


def pending_page(
    tx: Tx,
    viewer: Principal,
    backwards: bool,
    query: Select,
    where: list[Condition],
    limit: int,
    cursor: Cursor,
) -> Page[Any]:
    """Read one page of a viewer's pending requests, soonest deadline first unless `backwards`.

    Leave the status out of `where`, or SQLite may use the index on status instead of this table.
    """
    order = queue.c.expires_at, queue.c.request_id
    filed = sa.select(queue.c.request_id).join(requests, requests.c.id == queue.c.request_id)
    filed = filed.where(*where, after(order, cursor, backwards))
    filed = filed.order_by(*(column.desc() if backwards else column for column in order))
    # Read the first page under each of the viewer's names: their own, their groups' and "*". The
    # page to return is the first rows of those pages combined.
    firsts = (
        filed.where(queue.c.name == name).limit(limit + 1).subquery() for name in names_of(viewer)
    )
    query = query.where(requests.c.id.in_(sa.union_all(*(sa.select(first) for first in firsts))))
    return page(tx, query, requests.c.expires_at, limit, None, backwards)
