"""Backfill: adding to the audit chain the records that existed before the chain did.

Runs automatically once, after the upgrade that adds the chain, and afterwards only for `sayso audit
accept`. Running it at every start would sign tampered rows.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import sqlalchemy as sa

from sayso.ledger.audit import chain, stored_records
from sayso.ledger.audit.entries import BEGINNING
from sayso.ledger.audit.stored_records import Kind, each_or_why_not
from sayso.ledger.db.database import Database, Tx
from sayso.ledger.db.paging import Select, batches
from sayso.ledger.db.schema import versions

_AT_ONCE = 100
# The migration that adds the chain leaves this row, which says that the backfill is due.
_MARKER = versions.c.id == "intake"


def is_due(tx: Tx) -> bool:
    marked = tx.first(sa.select(versions.c.id).where(_MARKER))
    return bool(marked) and chain.beginning(tx.connection) is None


def link_records(db: Database, *, again: bool = False) -> None:
    """Add every record to the audit chain, if the backfill is due or `again` is set.

    Safe to interrupt and repeat, and to run in several processes at once.
    """
    with db.reading() as tx:
        if not (again or is_due(tx)):
            return

    def walk(ids: Select, column: Any, work: Callable[[Tx, list[Any]], None]) -> None:
        for rows in batches(db, ids, [column], _AT_ONCE):
            with db.writing() as tx:
                # Hold the commit lock while reading. A concurrent write that we do not see then
                # adds its audit links after ours, so the newest link matches the newest rows.
                db.backend.lock_commits(tx.connection)
                if again or is_due(tx):
                    work(tx, [row[0] for row in rows])

    for kind in stored_records.KINDS:
        walk(kind.ids, kind.id, partial(_link, kind))
    with db.writing() as tx:
        db.backend.lock_commits(tx.connection)
        if again or is_due(tx):
            tx.execute(versions.delete().where(_MARKER))
            tx.link(BEGINNING)


def _link(kind: Kind, tx: Tx, ids: Sequence[Any]) -> None:
    """Add an audit link for each entry that has none, or that differs from its latest link.

    Unreadable records are skipped. `sayso audit verify` reports them.
    """
    links = chain.links_of(tx.connection, [f"{kind.noun} {id}" for id in ids])
    for _, found in each_or_why_not(tx, kind.audit_entries, ids):
        for entry in () if isinstance(found, str) else found:
            its = links[entry.about].get(entry.name)
            if not (chain.matches(entry, its[-1], tx.db.digest_key) if its else entry.is_initial):
                tx.link(entry)
