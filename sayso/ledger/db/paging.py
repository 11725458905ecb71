"""Keyset paging, whose cost does not grow with the table."""

import base64
import functools
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import accumulate
from typing import Any

import sqlalchemy as sa

from sayso.core.errors import Invalid
from sayso.core.limits import MAX_PAGE_BYTES
from sayso.core.runs.run import Cursor, Page
from sayso.ledger.db.database import Database, Tx
from sayso.ledger.db.schema import requests, runs

Select = sa.Select[*tuple[Any, ...]]
Order = sa.Column[datetime]
BAD_CURSOR = "cursor: not one that this list gave out. Start again without it."
# The columns that can be large. A column's length, divided by the number here, counts towards the
# size of a page. A run's input and output count for less because a list shows only their start,
# although they must be read whole to be decrypted.
_LARGE: dict[Any, int] = {
    **dict.fromkeys((*requests.c["shown", "state", "revisions"], runs.c.result), 1),
    **dict.fromkeys(runs.c["input", "output"], 16),
}


def page(
    tx: Tx,
    query: Select,
    order: Order,
    limit: int,
    cursor: Cursor,
    newest_first: bool = True,
    **parameters: Any,
) -> Page[Any]:
    """Read one page of rows, ordered by a time column and then by id. The query selects both.

    If the rows are large, the page has fewer than `limit` of them, and a cursor for the rest.
    """
    whole, light = _queries(query, order, limit, cursor, newest_first)
    rows, has_more = _rows_that_fit(tx, whole, light, limit, parameters)
    return Page(items=list(rows), next_cursor=_encode(rows[-1], order) if has_more else None)


def stretch(
    tx: Tx, order: Order, where: Sequence[sa.ColumnElement[bool]], count: int, cursor: Cursor
) -> tuple[sa.ColumnElement[bool], Cursor]:
    """Bound a list, newest first, to `count` rows after a cursor.

    Returns the condition that ends the list there, and the cursor for the rest.
    """
    columns = order, order.table.c.id
    query = sa.select(*columns).where(*where, after(columns, cursor, newest_first=True))
    last = tx.first(query.order_by(*(each.desc() for each in columns)).offset(count - 1).limit(1))
    if last is None:
        return sa.true(), None
    return sa.tuple_(*columns) >= tuple(last), _encode(last, order)


# Building these queries costs more than running them. The cache helps only callers that reuse the
# same `query` object.
@functools.lru_cache(256)
def _queries(
    query: Select, order: Order, limit: int, cursor: Cursor, newest_first: bool
) -> tuple[Select, Select]:
    """Build two queries: one for whole rows, and a light one that omits oversized values."""
    columns = order, order.table.c.id
    query = query.where(after(columns, cursor, newest_first))
    query = query.order_by(*(column.desc() if newest_first else column for column in columns))
    measuring = _measuring(tuple(query.selected_columns), MAX_PAGE_BYTES // limit)
    return query, (query.with_only_columns(*measuring) if measuring else query).limit(limit + 1)


def _rows_that_fit(
    tx: Tx, query: Select, light: Select, limit: int, parameters: dict[str, Any]
) -> tuple[Sequence[Any], bool]:
    """Read the first rows, and tell whether there are more. Only large rows take a second query."""
    found, most = tx.execute(light, parameters).all(), MAX_PAGE_BYTES // limit
    if "size" not in light.selected_columns or all(row.size <= most for row in found[:limit]):
        return found[:limit], len(found) > limit
    totals = accumulate(row.size for row in found[:limit])
    fitting = max(1, sum(total <= MAX_PAGE_BYTES for total in totals))
    whole = tx.execute(query.limit(fitting), parameters).all()
    return whole, bool(whole) and len(found) > fitting


def _measuring(columns: Sequence[Any], most: int) -> list[Any]:
    """Add a `size` column, and select NULL for the large columns of any row over `most`."""
    large = [column for column in columns if column in _LARGE]
    if not large:
        return []
    lengths = (sa.func.coalesce(sa.func.length(each), 0) // _LARGE[each] for each in large)
    size = sum(lengths, start=sa.literal(0))
    kept = (sa.case((size <= most, c)).label(c.name) if c in _LARGE else c for c in columns)
    return [*kept, size.label("size")]


def after(columns: Sequence[Any], cursor: Cursor, newest_first: bool) -> sa.ColumnElement[bool]:
    """Match the rows that come after a cursor."""
    if not cursor:
        return sa.true()
    key, last = sa.tuple_(*columns), _decode(cursor)
    return key < last if newest_first else key > last


def cursor_at(time: datetime, id: str) -> str:
    """Make the cursor for the rows that come after this position."""
    return base64.urlsafe_b64encode(f"{time.isoformat()} {id}".encode()).decode()


def _encode(row: Any, order: Order) -> str:
    return cursor_at(getattr(row, order.name), row.id)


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
