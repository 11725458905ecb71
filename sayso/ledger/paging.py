"""Keyset paging, whose cost does not grow with the table."""

import base64
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from sayso.core.errors import Invalid
from sayso.core.runs import Cursor, Page
from sayso.ledger.database import Database, Tx

Select = sa.Select[*tuple[Any, ...]]
Order = sa.Column[datetime]
BAD_CURSOR = "cursor: not one that this list gave out. Start again without it."


def page(
    tx: Tx, query: Select, order: Order, limit: int, cursor: Cursor, newest_first: bool = True
) -> Page[Any]:
    """Read one page of rows, ordered by a time column and then by id. The query selects both."""
    columns = order, order.table.c.id
    query = query.where(after(columns, cursor, newest_first))
    query = query.order_by(*(column.desc() if newest_first else column for column in columns))
    rows, more = tx.execute(query.limit(limit + 1)).all(), None
    if len(rows) > limit:
        row = rows[limit - 1]
        mark = f"{getattr(row, order.name).isoformat()} {row.id}"
        more = base64.urlsafe_b64encode(mark.encode()).decode()
    return Page(items=list(rows[:limit]), next_cursor=more)


def after(columns: Sequence[Any], cursor: Cursor, newest_first: bool) -> sa.ColumnElement[bool]:
    if not cursor:
        return sa.true()
    key, last = sa.tuple_(*columns), _decode(cursor)
    return key < last if newest_first else key > last


def _decode(cursor: str) -> tuple[datetime, str]:
    try:
        at, id = base64.urlsafe_b64decode(cursor).decode().split(" ", 1)
        return datetime.fromisoformat(at).astimezone(UTC), id
    except (ValueError, OverflowError):
        raise Invalid(BAD_CURSOR) from None


def batches(
    db: Database, query: Select, key: Sequence[Any], size: int
) -> Iterator[Sequence[sa.Row[Any]]]:
    """Walk a whole table in the order of a unique key, with a short transaction for each batch."""
    query = query.order_by(*key).limit(size)
    further: sa.ColumnElement[bool] = sa.true()
    while True:
        with db.reading() as tx:
            rows = tx.execute(query.where(further)).all()
        if rows:
            yield rows
        if len(rows) < size:
            return
        further = sa.tuple_(*key) > tuple(rows[-1]._mapping[column] for column in key)
