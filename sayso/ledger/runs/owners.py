"""Finding and locking owners: the runs and external requests that calls and values belong to.

An owner's id is its workflow id. A transaction that changes an owner's calls, requests or claims
first locks the owner, and needs no other lock on those rows. A run shares one lock with the runs of
all its sub-agents.
"""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from sayso.core.ids import external_call_id, external_request_id
from sayso.core.runs.erasure import was_erased
from sayso.core.wire.activity_payloads import LedgerBehind, Position
from sayso.ledger.db.database import Tx
from sayso.ledger.db.schema import calls, lineage, messages, requests, runs


@dataclass
class LockedRun:
    """A locked run's row, cached for the transaction. Whoever updates the row must update this."""

    id: str
    agent: str
    status: str
    started_by: str | None
    opened_by: str | None
    end_user: str | None
    first_id: str | None
    instructed_by: list[str] | None
    parent_id: str | None
    parent_call_id: str | None
    stopping: str | None
    progress: int
    lost_progress: int | None
    erased_at: Any
    requests: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost_nanos: int
    unpriced: int
    has_rejections: bool
    has_unread: bool

    @property
    def goes_on(self) -> bool:
        return self.status == "running" and not self.stopping

    @property
    def is_behind(self) -> bool:
        """Whether a restore has lost steps of this run, and no operator has accepted the loss."""
        return self.progress < (self.lost_progress or 0)


def _locking(run_id: sa.ColumnElement[str]) -> sa.Executable:
    """Build the query that locks the top-level run above `run_id`, or that run if it is the top.

    The query selects the locked run's row, and then `run_id` as the column `asked`.
    """
    above = sa.select(lineage.c.ancestor_id).where(lineage.c.run_id == run_id)
    top = above.order_by(lineage.c.distance.desc()).limit(1).scalar_subquery()
    query = _LOCKED.add_columns(run_id.label("asked")).where(
        runs.c.id == sa.func.coalesce(top, run_id)
    )
    return query.with_for_update(of=runs)


_ID = sa.bindparam("id", type_=runs.c.id.type)
_REJECTED = sa.exists().where(requests.c.run_id == runs.c.id, requests.c.status == "rejected")
_UNREAD = sa.exists().where(messages.c.run_id == runs.c.id, messages.c.step.is_(None))
_LOCKED = sa.select(
    *(runs.c[name] for name in LockedRun.__annotations__ if name in runs.c), _REJECTED, _UNREAD
)
_READ = _LOCKED.where(runs.c.id == _ID)
_LOCK = _locking(_ID)
_LOCK_BY_REQUEST = _locking(
    sa.select(requests.c.run_id).where(requests.c.id == _ID).correlate(None).scalar_subquery()
)
_RUN = sa.select(runs.c.erased_at).where(runs.c.id == _ID)
_CALL = sa.select(calls.c.erased_at).where(calls.c.id == _ID)
_LOCK_CALL = _CALL.with_for_update()


def lock_run(tx: Tx, id: str) -> LockedRun | None:
    """Lock a run until the transaction ends. The row is cached, so a second call costs nothing."""
    known: LockedRun | None = tx.known.get((LockedRun, id))
    return known or _locked(tx, tx.first(_LOCK, id=id))


def run_of(tx: Tx, id: str) -> LockedRun:
    """Lock a run that must exist."""
    run = lock_run(tx, id)
    assert run, id
    return run


def lock(tx: Tx, owner: str) -> None:
    """Lock a run, or the call of an external request, until the transaction ends."""
    if request_id := external_request_id(owner):
        tx.first(_LOCK_CALL, id=external_call_id(request_id))
    else:
        lock_run(tx, owner)


def lock_for_request(tx: Tx, request_id: str) -> None:
    """Lock the owner of a request."""
    if not _locked(tx, tx.first(_LOCK_BY_REQUEST, id=request_id)):
        tx.first(_LOCK_CALL, id=external_call_id(request_id))


def lock_at(tx: Tx, position: Position) -> LockedRun:
    """Lock a run for its workflow. Raises `LedgerBehind` if a restore has lost steps."""
    run = lock_run(tx, position.run_id)
    require_progress(run, position)
    assert run
    return run


def require_progress(run: Any, position: Position) -> None:
    if run is None:
        raise LedgerBehind(position)
    if run.status == "running" and run.progress < max(position.progress, run.lost_progress or 0):
        raise LedgerBehind(position)


def _locked(tx: Tx, top: Any) -> LockedRun | None:
    if top is None:
        return None
    run: LockedRun = tx.known.setdefault((LockedRun, top.id), LockedRun(*top[:-1]))
    if top.asked != top.id:
        run = tx.known.setdefault((LockedRun, top.asked), LockedRun(*tx.first(_READ, id=top.asked)))
    return run


def find(tx: Tx, owner: str) -> Any:
    """Return a row with the owner's `erased_at`, or None if the ledger does not have it."""
    if request_id := external_request_id(owner):
        return tx.first(_CALL, id=external_call_id(request_id))
    return tx.first(_RUN, id=owner)


def is_erased(tx: Tx, owner: str) -> bool:
    return bool((row := find(tx, owner)) and row.erased_at)


def refuse_if_erased(tx: Tx, owner: str) -> None:
    if is_erased(tx, owner):
        raise was_erased(owner)
