"""Keyset paging, whose cost does not grow with the table."""

import base64
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar

import sqlalchemy as sa

from sayso.core.errors import Invalid
from sayso.core.runs import Page
from sayso.ledger.database import Tx

T = TypeVar("T")
BAD_CURSOR = "cursor: not one that this list gave out. Start again without it."


def page(
    tx: Tx,
    query: "sa.Select[*tuple[Any, ...]]",
    order: sa.Column[datetime],
    build: Callable[[Any], T],
    limit: int,
    cursor: str | None,
    *,
    newest_first: bool = True,
) -> Page[T]:
    """Order by a time column and then by id. The query must select both."""
    if cursor:
        query = query.where(after(order, order.table.c.id, cursor, newest_first=newest_first))
    columns = (c.desc() if newest_first else c for c in (order, order.table.c.id))
    rows = tx.execute(query.order_by(*columns).limit(limit + 1)).all()
    more = None
    if len(rows) > limit:
        row = rows[limit - 1]
        mark = f"{getattr(row, order.name).isoformat()} {row.id}"
        more = base64.urlsafe_b64encode(mark.encode()).decode()
    return Page(items=[build(row) for row in rows[:limit]], next_cursor=more)


def after(
    time: sa.ColumnElement[datetime],
    id: sa.ColumnElement[str],
    cursor: str | None,
    *,
    newest_first: bool,
) -> sa.ColumnElement[bool]:
    if not cursor:
        return sa.true()
    key, last = sa.tuple_(time, id), _decode(cursor)
    return key < last if newest_first else key > last


def _decode(cursor: str) -> tuple[datetime, str]:
    try:
        at, id = base64.urlsafe_b64decode(cursor).decode().split(" ", 1)
        return datetime.fromisoformat(at).astimezone(UTC), id
    except (ValueError, OverflowError):
        raise Invalid(BAD_CURSOR) from None
