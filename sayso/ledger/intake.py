"""Taking what a ledger held before its migration into the chain, and giving its values owners.

It happens unasked only once. Otherwise a restart would vouch for whatever had been changed or added
since. So it waits until no process of an earlier release, which writes no links, is alive.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import sqlalchemy as sa

from sayso.core.ids import digest, keyed
from sayso.ledger import chain, processes, records, values
from sayso.ledger.database import Database, Tx
from sayso.ledger.paging import Select, batches
from sayso.ledger.parts import BEGINNING
from sayso.ledger.processes import Process
from sayso.ledger.records import Kind, each_or_why_not
from sayso.ledger.schema import events, runs, versions
from sayso.ledger.schema import values as values_table

_AT_ONCE = 100
_MARKER = versions.c.id == "intake"


def is_due(tx: Tx) -> bool:
    marked = tx.first(sa.select(versions.c.id).where(_MARKER))
    return bool(marked) and chain.beginning(tx.connection) is None


def old_processes(tx: Tx) -> list[Process]:
    return [process for process in processes.alive(tx) if process.keys is None]


def link_old_records(db: Database, *, again: bool = False) -> bool:
    """Link the records from before the migration into the chain.

    Return False if an earlier release is still running. It may be cut short and repeated, and may
    run in several processes at once.
    """
    with db.reading() as tx:
        if not (again or is_due(tx)):
            return True
        if old_processes(tx):
            return False

    def walk(ids: Select, column: Any, work: Callable[[Tx, list[Any]], None]) -> None:
        for rows in batches(db, ids, [column], _AT_ONCE):
            with db.writing() as tx:
                # With this lock, a write that the reads miss adds its links after ours.
                db.backend.lock_commits(tx.connection)
                if again or is_due(tx):
                    work(tx, [row[0] for row in rows])

    walk(sa.select(events.c.id).where(events.c.call_id.is_(None)), events.c.id, _name_calls)
    walk(sa.select(runs.c.id), runs.c.id, _adopt_for_runs)
    walk(records.CALLS.ids, records.CALLS.id, _adopt_for_calls)
    for kind in records.KINDS:
        walk(kind.ids, kind.id, partial(_link, kind))
    with db.writing() as tx:
        db.backend.lock_commits(tx.connection)
        if again or is_due(tx):
            ours, copy = values_table.c, values_table.alias().c
            adopted = sa.exists().where(copy.ref == ours.ref, copy.owner != values.UNOWNED)
            tx.execute(values_table.delete().where(ours.owner == values.UNOWNED, adopted))
            tx.execute(versions.delete().where(_MARKER))
            tx.link(BEGINNING)
    return True


def _name_calls(tx: Tx, ids: Sequence[int]) -> None:
    query = sa.select(events.c.id, events.c.data).where(events.c.id.in_(ids))
    for id, data in tx.execute(query).all():
        if "call_id" in data:
            tx.update(events, id, call_id=data["call_id"])


def _adopt_for_runs(tx: Tx, ids: Sequence[str]) -> None:
    query = sa.select(*runs.c["id", "input", "context"]).where(runs.c.id.in_(ids))
    for id, input, context in tx.execute(query).all():
        digest_key = tx.db.digest_key
        for ref in (
            digest(input),
            keyed(digest_key, digest(input)),
            keyed(digest_key, digest(context)),
        ):
            values.adopt(tx, ref, id)


def _adopt_for_calls(tx: Tx, ids: Sequence[str]) -> None:
    for _, call in each_or_why_not(tx, records.stored_calls, ids):
        if not isinstance(call, str):
            asked = (state.subject for state, _ in call.requests)
            for ref in {call.row.proposed, call.row.subject, *asked}:
                values.adopt(tx, ref, call.owner)


def _link(kind: Kind, tx: Tx, ids: Sequence[Any]) -> None:
    """Link each part that has no link, or has changed since. `verify` names what cannot be read."""
    links = chain.links_of(tx.connection, [f"{kind.noun} {id}" for id in ids])
    for _, found in each_or_why_not(tx, kind.parts, ids):
        for part in () if isinstance(found, str) else found:
            its = links[part.about].get(part.name)
            if not (chain.matches(part, its[-1], tx.db.digest_key) if its else part.is_initial):
                tx.link(part)
