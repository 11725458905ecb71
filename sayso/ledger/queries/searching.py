"""Searching a list of requests or runs: in SQL, or row by row if the text is encrypted.

PostgreSQL has trigram indexes for this. No index helps on SQLite, on an encrypted ledger, for a
word of under three letters, or for a status. A search may then stop early, and return a short page
with a cursor that searches on.
"""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

from sayso.core import search
from sayso.core.runs.run import Cursor, Page
from sayso.core.search import Term
from sayso.ledger.access.visibility import Condition
from sayso.ledger.db.database import Tx
from sayso.ledger.db.paging import Order, Select, page, stretch
from sayso.ledger.queries.corpora import REQUESTS, Corpus

Read = Callable[[Select, list[Condition], int, Cursor], Page[Any]]
"""Reads one page of a query, with these conditions, in the list's order."""

MOST_DECRYPTED = 20_000
_AT_ONCE = 500
_STRETCH = 2000  # SQL searches this many rows in place of each `_AT_ONCE` that are decrypted.
_SECONDS = 2  # A read may take 5 s in all.
_TRIGRAM, _MOST_TRIED = 3, 3
# A term is rare if at most `_RARE` rows have it. It is common if at least `_OFTEN` of the latest
# 200 have it.
_RARE, _OFTEN = 1000, 10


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
    among: Corpus = REQUESTS,
) -> Page[Any]:
    """Read a page of the rows that have every term of `q`.

    Pass `settled_too` for a list that includes what has ended. Such a list grows for ever, so the
    search tries an index first.
    """
    if not (terms := search.terms(q or "")):
        return read(query, where, limit, cursor)
    if tx.db.keys:
        scan = partial(_decrypt_some, tx, read, among, where, terms)
    else:
        matches = [_is_labelled(among, term) | among.has(partial(_within, term)) for term in terms]
        few = _narrowed(tx, among, terms) if settled_too and not tx.db.is_sqlite else []
        if few or among.order is None:
            return read(query, [*where, *matches, *few], limit, cursor)
        scan = partial(_scan_some, tx, read, among.order, where, matches, limit)
    ids: list[str] = []
    deadline = time.monotonic() + _SECONDS
    for _ in range(MOST_DECRYPTED // _AT_ONCE):
        batch = scan(cursor)
        ids, cursor = ids + batch.items, batch.next_cursor
        if not cursor or len(ids) > limit or time.monotonic() > deadline:
            break
    found = read(query, [*where, among.id.in_(ids[: limit + 1])], limit, None)
    return found.but(next_cursor=found.next_cursor or cursor)


def _scan_some(
    tx: Tx,
    read: Read,
    order: Order,
    where: list[Condition],
    matches: Sequence[Condition],
    limit: int,
    cursor: Cursor,
) -> Page[str]:
    """Search the next stretch of a list in SQL, and return the ids that match."""
    within, end = stretch(tx, order, where, _STRETCH, cursor)
    found = read(sa.select(order, order.table.c.id), [*where, within, *matches], limit + 1, cursor)
    return Page(items=[row.id for row in found], next_cursor=found.next_cursor or end)


def _decrypt_some(
    tx: Tx, read: Read, among: Corpus, where: list[Condition], terms: list[Term], cursor: Cursor
) -> Page[str]:
    """Search the next rows of a list in Python, and return the ids that match."""
    labels = {f"label_{n}": term for n, term in enumerate(terms)}
    labelled = (_is_labelled(among, term).label(name) for name, term in labels.items())
    batch = read(among.rows.add_columns(*labelled), where, _AT_ONCE, cursor)
    texts = defaultdict[str, list[str]](list)
    for id, *stored in tx.execute(among.texts, {"ids": [row.id for row in batch]}).all():
        texts[id] += filter(None, stored)

    def has_all(row: Any) -> bool:
        text = "\n".join(texts[row.id])
        return all(getattr(row, name) or term.is_in(text) for name, term in labels.items())

    return Page(items=[row.id for row in batch if has_all(row)], next_cursor=batch.next_cursor)


def _narrowed(tx: Tx, among: Corpus, terms: list[Term]) -> list[Condition]:
    """Narrow a search to the rows that have a rare term, which PostgreSQL finds by index.

    If every term is common, nothing is narrowed, because reading the list in order soon fills a
    page.
    """
    unlabelled = (term.stems for term in terms if not any(map(term.names, among.labels)))
    indexed = [stems for stems in unlabelled if min(map(len, stems)) >= _TRIGRAM]
    for stems in sorted(indexed, key=lambda stems: -len(stems[0]))[:_MOST_TRIED]:
        patterns = ["%" + re.sub(r"[%_\\]", r"\\\g<0>", stem) + "%" for stem in stems]
        if any(tx.first(among.lately, pattern=pattern)[0] >= _OFTEN for pattern in patterns):
            continue  # The term is common, so the index would return too many rows to help.
        ids: list[str] = []
        for pattern in patterns:
            ids += tx.execute(among.having, {"pattern": pattern, "most": _RARE + 1}).scalars()
        if len(ids) <= _RARE:
            return [among.id == sa.any_(sa.literal(ids, ARRAY(sa.Text)))]
    return []


def _is_labelled(among: Corpus, term: Term) -> Condition:
    return sa.or_(sa.false(), *(has for label, has in among.labels.items() if term.names(label)))


def _within(term: Term, column: sa.ColumnElement[str]) -> Condition:
    """Apply the test of `Term.is_in` in SQL."""
    bare = sa.func.replace(column, search.EDGE, "", type_=column.type)
    # A spelling that contains the bare word would find nothing more.
    wholes = (whole for whole in term.wholes if not (term.part and term.part in whole))
    anywhere = [bare.contains(term.part, autoescape=True)] if term.part else []
    return sa.or_(*anywhere, *(column.contains(whole, autoescape=True) for whole in wholes))
