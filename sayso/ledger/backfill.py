"""Filling in the columns that earlier releases left empty.

Every start does it, and not the migration alone, because a process of release 0.1.0 may go on
writing after the ledger has been migrated.
"""

from typing import Any

import sqlalchemy as sa

from sayso.core import search
from sayso.core.ids import keyed
from sayso.core.requests import RequestState, Shown
from sayso.ledger import calls, revisions
from sayso.ledger.database import Database, Tx
from sayso.ledger.requests import state_columns
from sayso.ledger.schema import calls as calls_table
from sayso.ledger.schema import events, requests

_UNFILLED = sa.select(requests).where(requests.c.revision.is_(None)).limit(200)
_ENDINGS = (
    sa.select(events.c.data)
    .join(calls_table, events.c.kind == sa.literal("call.") + calls_table.c.status)
    .where(calls_table.c.id == sa.bindparam("call_id"))
    .order_by(events.c.id.desc())
)
_IN_RUN = _ENDINGS.where(events.c.run_id == sa.bindparam("id"))
_EXTERNAL = _ENDINGS.where(events.c.request_id == sa.bindparam("id"))


def backfill(db: Database) -> None:
    """Commit a few rows at a time, so that running processes are not held up."""
    with db.reading() as tx:
        rows = tx.execute(_UNFILLED.limit(1)).all()
    while rows:
        with db.writing() as tx:
            rows = tx.execute(_UNFILLED.with_for_update(skip_locked=True)).all()
            for row in rows:
                _fill(tx, row)


def _fill(tx: Tx, row: Any) -> None:
    state, shown = RequestState.model_validate_json(row.state), Shown.model_validate_json(row.shown)
    tx.update(
        requests,
        row.id,
        search=search.of_subject(state, shown, row.opened_by),
        digest=keyed(tx.db.digest_key, row.digest),
        revisions=row.revisions or revisions.dump(revisions.recover(tx, state)),
        **state_columns(state),
    )
    if state.pending or row.revisions:
        return
    of = {"call_id": row.call_id, "id": row.run_id or row.id}
    for data in tx.execute(_IN_RUN if row.run_id else _EXTERNAL, of).scalars().all():
        if data["call_id"] == row.call_id:
            tx.update(calls_table, row.call_id, **calls.result_columns(data["result"]))
            break
