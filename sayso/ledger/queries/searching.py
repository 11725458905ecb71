"""Searching a list of requests: in SQL, or row by row if the text is encrypted.

PostgreSQL has trigram indexes for this. No index helps on SQLite, on an encrypted ledger, for a
word of under three letters, or for a call's status.
"""

import re
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

from sayso.core.requests import search
from sayso.core.runs.run import Cursor, Page
from sayso.core.wording.statements import CALL_LABELS
from sayso.ledger.access.visibility import Condition
from sayso.ledger.db.columns import Label
from sayso.ledger.db.database import Tx
from sayso.ledger.db.paging import Order, Select, page
from sayso.ledger.db.schema import requests
from sayso.ledger.db.search_indexes import CALL_TEXT, IN_CLEAR, REQUEST_TEXT
from sayso.ledger.requests.views import PROGRESS, VIEW, its_call

Read = Callable[[Select, list[Condition], int, Cursor], Page[Any]]
"""Reads one page of a query, with these conditions, in the list's order."""

MOST_DECRYPTED = 20_000
_AT_ONCE = 500
_LABELS = {status: search.indexed(label) for status, label in CALL_LABELS.items()}
_TRIGRAM, _MOST_TRIED = 3, 3
# A term is rare if at most `_RARE` requests have it. It is common if at least `_OFTEN` of the
# latest 200 settled requests have it.
_RARE, _OFTEN = 1000, 10
_OF_REQUEST = f"{REQUEST_TEXT} LIKE :pattern"
_PATTERN = sa.bindparam("pattern", type_=Label)
_HAVING = sa.text(
    f"SELECT id FROM requests WHERE settled_at IS NOT NULL AND {IN_CLEAR} AND {_OF_REQUEST} "
    f"UNION ALL SELECT id FROM requests WHERE settled_at IS NULL AND {_OF_REQUEST} "
    "UNION ALL SELECT id FROM requests WHERE call_id IN "
    f"(SELECT id FROM calls WHERE {IN_CLEAR} AND {CALL_TEXT} LIKE :pattern) "
    f"LIMIT {_RARE + 1}"
).bindparams(_PATTERN)
_LATELY = sa.text(
    "SELECT count(*) FROM (SELECT search, search_state FROM requests WHERE settled_at IS NOT NULL "
    f"ORDER BY settled_at DESC LIMIT 200) AS latest WHERE {_OF_REQUEST}"
).bindparams(_PATTERN)
_TEXTS = VIEW.with_only_columns(
    *requests.c["id", "status", "created_at", "expires_at", "settled_at", "search", "search_state"],
    its_call.c.search.label("call_search"),
    PROGRESS.label("progress"),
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
    """Read a page in the order of one column.

    Binding the first three arguments with `partial` turns this function into a `Read`.
    """
    return page(tx, query.where(*where), order, limit, cursor, newest_first)


def searched(
    tx: Tx,
    read: Read,
    query: Select,
    where: list[Condition],
    q: str | None,
    limit: int,
    cursor: Cursor,
    *,
    settled_too: bool = False,
) -> Page[Any]:
    """Read a page of the requests that have every term of `q`.

    Pass `settled_too` for a list that includes settled requests. Such a list grows for ever, so the
    search tries an index first.

    An encrypted search stops after `MOST_DECRYPTED` rows, so a short page may still have a cursor.
    """
    terms = search.terms(q or "")
    if not (terms and tx.db.keys):
        where = [*where, *map(_has, terms)]
        if terms and settled_too and not tx.db.is_sqlite:
            where.append(_narrowed(tx, terms))
        return read(query, where, limit, cursor)
    ids: list[str] = []
    for _ in range(MOST_DECRYPTED // _AT_ONCE):
        batch = read(_TEXTS, where, _AT_ONCE, cursor)
        ids += (row.id for row in batch.items if all(_is_in(term, row) for term in terms))
        if not (cursor := batch.next_cursor) or len(ids) > limit:
            break
    found = read(query, [*where, requests.c.id.in_(ids[: limit + 1])], limit, None)
    return found.but(next_cursor=found.next_cursor or cursor)


def _narrowed(tx: Tx, terms: list[search.Term]) -> Condition:
    """Narrow a search to the requests that have a rare term, which PostgreSQL finds by index.

    If every term is common, nothing is narrowed, because reading the list in order soon fills a
    page.
    """
    for term in sorted(terms, key=lambda term: -len(term.text))[:_MOST_TRIED]:
        text = term.text.replace(search.EDGE, "")
        is_label = any(map(term.is_in, _LABELS.values()))  # A status label is in no index.
        if len(text) >= _TRIGRAM and not is_label:
            pattern = "%" + re.sub(r"[%_\\]", r"\\\g<0>", text) + "%"
            if tx.first(_LATELY, pattern=pattern)[0] >= _OFTEN:
                # The term is common, so the index would return too many rows to help.
                continue
            ids = tx.execute(_HAVING, {"pattern": pattern}).scalars().all()
            if len(ids) <= _RARE:
                return requests.c.id == sa.any_(sa.literal(ids, ARRAY(sa.Text)))
    return sa.true()


def _is_in(term: search.Term, row: Any) -> bool:
    """Apply the test of `_has` in Python, to a decrypted row of `_TEXTS`."""
    texts = [row.search, row.search_state]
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
        (requests.c.status == "approved") & of_call.correlate(requests).exists(),
    )
