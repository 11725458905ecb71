"""Searching a list of requests: in SQL, or row by row if the text is encrypted."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from sayso.core import search
from sayso.core.outcomes import CALL_LABELS
from sayso.core.runs import Cursor, Page
from sayso.ledger.database import Tx
from sayso.ledger.paging import Order, Select, page
from sayso.ledger.schema import cancellations, requests
from sayso.ledger.views import PROGRESS, VIEW, its_call
from sayso.ledger.visibility import Condition

Read = Callable[[Select, list[Condition], int, Cursor], Page[Any]]
"""Reads one page of a query, with these conditions, in the list's order."""

MOST_DECRYPTED = 20_000
_AT_ONCE = 500
_LABELS = {status: search.indexed(label) for status, label in CALL_LABELS.items()}
_BEING_CANCELLED = search.indexed("Being cancelled")
_IS_BEING_CANCELLED = sa.and_(
    requests.c.status == "pending",
    requests.c.run_id.in_(sa.select(cancellations.c.run_id).correlate(None)),
)
_TEXTS = VIEW.with_only_columns(
    *requests.c["id", "status", "created_at", "expires_at", "settled_at", "search", "search_state"],
    its_call.c.search.label("call_search"),
    PROGRESS.label("progress"),
    cancellations.c.requested_by,
)


def in_order(
    tx: Tx,
    order: Order,
    newest_first: bool,
    query: Select,
    where: list[Condition],
    limit: int,
    cursor: Cursor,
) -> Page[Any]:
    return page(tx, query.where(*where), order, limit, cursor, newest_first)


def searched(
    tx: Tx,
    read: Read,
    query: Select,
    where: list[Condition],
    q: str | None,
    limit: int,
    cursor: Cursor,
) -> Page[Any]:
    """Read a page of the requests that have every term of `q`.

    An encrypted search stops after `MOST_DECRYPTED` rows, so a short page may still have a cursor.
    """
    terms = search.terms(q or "")
    if not (terms and tx.db.keys):
        return read(query, [*where, *map(_has, terms)], limit, cursor)
    ids: list[str] = []
    for _ in range(MOST_DECRYPTED // _AT_ONCE):
        batch = read(_TEXTS, where, _AT_ONCE, cursor)
        ids += (row.id for row in batch.items if all(_is_in(term, row) for term in terms))
        if not (cursor := batch.next_cursor) or len(ids) > limit:
            break
    found = read(query, [*where, requests.c.id.in_(ids[: limit + 1])], limit, None)
    return found.but(next_cursor=found.next_cursor or cursor)


def _is_in(term: search.Term, row: Any) -> bool:
    """Do as `_has` does, for a row of `_TEXTS`."""
    texts = [row.search, row.search_state]
    if row.status == "pending" and row.requested_by:
        texts.append(_BEING_CANCELLED)
    if row.status == "approved":
        texts += row.call_search, _LABELS.get(row.progress)
    return any(term.is_in(text) for text in texts if text)


def _has(term: search.Term) -> Condition:
    def within(column: sa.ColumnElement[str]) -> Condition:
        text = column if term.exact else sa.func.replace(column, search.EDGE, "", type_=column.type)
        return text.contains(term.text, autoescape=True)

    labelled = [status for status, label in _LABELS.items() if term.is_in(label)]
    in_call = within(its_call.c.search) | (PROGRESS.in_(labelled) if labelled else sa.false())
    of_call = sa.select(its_call.c.id).where(its_call.c.id == requests.c.call_id, in_call)
    return sa.or_(
        within(requests.c.search),
        within(requests.c.search_state),
        _IS_BEING_CANCELLED if term.is_in(_BEING_CANCELLED) else sa.false(),
        (requests.c.status == "approved") & of_call.correlate(requests).exists(),
    )
