"""Reading what a request's guessed masks hide, and recording who revealed it."""

from collections.abc import Callable, Collection
from typing import Any

import sqlalchemy as sa

from sayso.core.calls.revealing import Origins, revealable
from sayso.core.calls.subjects import Subject
from sayso.core.masking.guesses import Revealed
from sayso.core.requests.decisions import Refusal
from sayso.core.requests.reveals import Reveal
from sayso.core.requests.state import Request, RequestState
from sayso.core.runs import timeline
from sayso.ledger.db import values
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.schema import calls, lineage, runs
from sayso.ledger.requests import requests
from sayso.ledger.runs import owners

_IDS: sa.BindParameter[str] = sa.bindparam("ids", expanding=True)
_NEIGHBOURS = sa.union(
    sa.select(lineage.c.ancestor_id).where(lineage.c.run_id.in_(_IDS)),
    sa.select(lineage.c.run_id).where(lineage.c.ancestor_id.in_(_IDS)),
    sa.select(runs.c.continues).where(runs.c.id.in_(_IDS), runs.c.continues.is_not(None)),
)
_CALLS = sa.select(
    *calls.c["id", "proposed", "subject", "erased_at"],
    values.body_of(calls.c.proposed).label("body"),
)
_RESULTS = sa.select(calls.c.id, calls.c.observation).where(calls.c.id.in_(_IDS))
_OF_RUNS = _CALLS.where(calls.c.run_id.in_(_IDS))
_BY_ID = _CALLS.where(calls.c.id.in_(_IDS))


def _related_runs(tx: Tx, run_id: str) -> list[str]:
    """List a run, the runs that it follows up, and all the parents and sub-agents of those."""
    found, new = {run_id}, {run_id}
    while new := set(tx.execute(_NEIGHBOURS, {"ids": list(new)}).scalars()) - found:
        found |= new
    return list(found)


def _origins(tx: Tx, row: Any, request: Request, keys: Collection[str]) -> Origins:
    proposed = Subject.model_validate(row.body)
    if row.id != request.call_id:
        is_edited = row.subject != row.proposed
        return Origins(proposed, values.subject(tx, row.subject) if is_edited else None)
    is_edited = request.subject != row.proposed
    asked = values.subject(tx, request.subject) if is_edited else proposed
    # Subjects that differ only in the order of keys share a reference. Count the masks in the order
    # that people see.
    asked = asked.but(shown=asked.shown.but(arguments=request.arguments))
    return Origins(proposed, asked, keys) if is_edited else Origins(asked, None, keys)


class Reveals(Store):
    @reads
    def revealable(self, tx: Tx, request: Request, keys: Collection[str]) -> list[Revealed]:
        """Return what a request's guessed masks hide. Call `record` before showing it.

        `keys` are declared secret, besides those that the call was stored with.
        """
        if request.run_id:
            rows = tx.execute(_OF_RUNS, {"ids": _related_runs(tx, request.run_id)}).all()
        else:
            rows = tx.execute(_BY_ID, {"ids": [request.call_id]}).all()
        # An erased call may have declared any of these values secret.
        if any(row.erased_at or row.body is None for row in rows):
            return []
        found = {row.id: _origins(tx, row, request, keys) for row in rows}
        if declaring := [id for id, each in found.items() if each.keys]:
            for id, result in tx.execute(_RESULTS, {"ids": declaring}).all():
                found[id].add_result(result[0] if isinstance(result, list) else result or "")
        return revealable(found.pop(request.call_id), found.values())

    @writes
    def record(
        self, tx: Tx, id: str, reveal: Reveal, refuse: Callable[[RequestState], Refusal | None]
    ) -> Refusal | None:
        """Record a reveal, unless `refuse` objects under the request's lock.

        Every reveal gets an event. The state, which lists read, keeps only a person's first reveal
        of the same values.
        """
        owners.lock_for_request(tx, id)
        stored = requests.must_read(tx, id)
        if refusal := refuse(state := stored.state):
            return refusal
        if not any(reveal.repeats(earlier) for earlier in state.reveals):
            requests.save(tx, stored, state.but(reveals=(*state.reveals, reveal)))
        tx.emit(timeline.revealed(reveal), state.run_id, id)
        return None
