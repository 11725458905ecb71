"""The part of a migration that needs the ledger's keys, and so cannot be done in SQL.

It commits a few rows at a time, may be cut short and repeated, and may run in several processes.
"""

from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa

from sayso.core.ids import digest, keyed
from sayso.core.requests import search
from sayso.core.requests.revisions import Revision
from sayso.core.requests.state import MaskedSubject, RequestState
from sayso.core.wording.text import union
from sayso.ledger.audit import backfill, stored_records
from sayso.ledger.audit.stored_records import each_or_why_not
from sayso.ledger.calls import calls
from sayso.ledger.db import values
from sayso.ledger.db.database import Database, Tx
from sayso.ledger.db.migrations import search_texts
from sayso.ledger.db.paging import Select, batches
from sayso.ledger.db.schema import calls as calls_table
from sayso.ledger.db.schema import events, messages, requests, runs, versions
from sayso.ledger.db.schema import values as values_table
from sayso.ledger.requests import revisions
from sayso.ledger.requests.requests import state_columns
from sayso.ledger.runs.runs import secrets_of

_AT_ONCE = 100
_UNFILLED = requests.c.revision.is_(None)
_BEGINS_A_CONVERSATION = runs.c.id.in_(sa.select(runs.alias().c.first_id))
_MARKER = versions.c.id == "rows"
_UNOWNED = sa.select(values_table.c.body).filter_by(ref=sa.bindparam("ref"), owner=values.UNOWNED)
_ENDINGS = (
    sa.select(events.c.data)
    .join(calls_table, events.c.kind == sa.literal("call.") + calls_table.c.status)
    .where(calls_table.c.id == sa.bindparam("call_id"))
    .order_by(events.c.id.desc())
)
_IN_RUN = _ENDINGS.where(events.c.run_id == sa.bindparam("id"))
_EXTERNAL = _ENDINGS.where(events.c.request_id == sa.bindparam("id"))


def migrate_rows(db: Database) -> None:
    with db.reading() as tx:
        if not tx.first(sa.select(versions.c.id).where(_MARKER)):
            return
        has_chain = not backfill.is_due(tx)

    def walk(ids: Select, column: Any, work: Callable[[Tx, list[Any]], None]) -> None:
        for rows in batches(db, ids, [column], _AT_ONCE):
            with db.writing() as tx:
                db.backend.lock_commits(tx.connection)  # Two processes take turns.
                if tx.first(sa.select(versions.c.id).where(_MARKER)):
                    work(tx, [row[0] for row in rows])

    walk(sa.select(requests.c.id).where(_UNFILLED), requests.c.id, _fill_requests)
    if not has_chain:  # Release 0.1.0 wrote these rows.
        walk(sa.select(events.c.id).where(events.c.call_id.is_(None)), events.c.id, _name_calls)
        walk(sa.select(runs.c.id), runs.c.id, _adopt_for_runs)
        walk(stored_records.CALLS.ids, stored_records.CALLS.id, _adopt_for_calls)
        with db.writing() as tx:
            ours, copy = values_table.c, values_table.alias().c
            adopted = sa.exists().where(copy.ref == ours.ref, copy.owner != values.UNOWNED)
            tx.execute(values_table.delete().where(ours.owner == values.UNOWNED, adopted))
        backfill.link_records(db)
    was_told = sa.exists().where(messages.c.run_id == runs.c.id)
    others_had_a_say = was_told | runs.c.continues.is_not(None) | runs.c.parent_id.is_not(None)
    walk(sa.select(runs.c.id).where(others_had_a_say), runs.c.id, _name_instructors)
    walk(sa.select(runs.c.id).where(_BEGINS_A_CONVERSATION), runs.c.id, _hand_secrets_on)
    walk(sa.select(requests.c.id), requests.c.id, search_texts.index_requests)
    walk(sa.select(runs.c.id), runs.c.id, search_texts.index_runs)
    with db.writing() as tx:
        tx.execute(versions.delete().where(_MARKER))


def _name_instructors(tx: Tx, ids: Sequence[str]) -> None:
    """Record who has instructed each run, apart from its starter.

    These are the senders of its messages, and the starters and senders of the runs that it
    continues or works for. Its pending requests then treat all of them as starters.
    """
    for id in ids:
        names, started_by, earlier = list[str](), None, [id]
        for each in earlier:
            run = tx.first(
                sa.select(*runs.c["started_by", "continues", "parent_id"]).filter_by(id=each)
            )
            started_by = run.started_by if each == id else started_by
            names += filter(None, [run.started_by])
            names += tx.execute(sa.select(messages.c.sender).filter_by(run_id=each)).scalars()
            earlier += filter(None, (run.continues, run.parent_id))
        if not (others := tuple(name for name in union(names) if name != started_by)):
            continue
        tx.update(runs, id, instructed_by=others)
        pending = sa.select(requests.c.state).filter_by(run_id=id, status="pending")
        for text in tx.execute(pending).scalars().all():
            state = RequestState.model_validate_json(text).but(instructed_by=others)
            tx.update(requests, state.id, **state_columns(state))


def _hand_secrets_on(tx: Tx, first_ids: Sequence[str]) -> None:
    """Give each follow-up the secrets of the runs before it."""
    earlier = list(first_ids)
    for id in earlier:
        later = sa.select(runs.c.id).where(runs.c.continues == id, runs.c.erased_at.is_(None))
        if follow_ups := tx.execute(later).scalars().all():
            secrets = secrets_of(tx, id)
            for each in follow_ups if secrets else ():
                tx.update(runs, each, secrets=list(secrets))
            earlier += follow_ups


def _fill_requests(tx: Tx, ids: Sequence[str]) -> None:
    for row in tx.execute(sa.select(requests).where(requests.c.id.in_(ids), _UNFILLED)).all():
        _fill(tx, row)


def _fill(tx: Tx, row: Any) -> None:
    state, shown = (
        RequestState.model_validate_json(row.state),
        MaskedSubject.model_validate_json(row.shown),
    )
    tx.update(
        requests,
        row.id,
        search=search.of_subject(state, shown, row.opened_by),
        digest=keyed(tx.db.digest_key, row.digest),
        revisions=row.revisions or revisions.dump(_recover(tx, state)),
        **state_columns(state),
    )
    if state.pending or row.revisions:
        return
    of = {"call_id": row.call_id, "id": row.run_id or row.id}
    for data in tx.execute(_IN_RUN if row.run_id else _EXTERNAL, of).scalars().all():
        if data["call_id"] == row.call_id:
            tx.update(calls_table, row.call_id, **calls.result_columns(data["result"]))
            break


def _recover(tx: Tx, state: RequestState) -> list[Revision]:
    """Rebuild one revision for a request of release 0.1.0, from its first and last subjects."""
    if state.revision == 1:
        return []
    proposed = tx.first(
        sa.select(calls_table.c.proposed).where(calls_table.c.id == state.call_id)
    ).proposed
    first, last = values.subject(tx, proposed), values.subject(tx, state.subject)
    return [revisions.latest(state, first, last, since=1)]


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
            _adopt(tx, ref, id)


def _adopt_for_calls(tx: Tx, ids: Sequence[str]) -> None:
    for _, call in each_or_why_not(tx, stored_records.stored_calls, ids):
        if not isinstance(call, str):
            asked = (state.subject for state, _ in call.requests)
            for ref in {call.row.proposed, call.row.subject, *asked}:
                _adopt(tx, ref, call.owner)


def _adopt(tx: Tx, ref: str, owner: str) -> None:
    """Give an owner its own copy of a value that release 0.1.0 stored with no owner."""
    if row := tx.first(_UNOWNED, ref=ref):
        tx.insert_new(values_table, ref=ref, owner=owner, body=row.body)
