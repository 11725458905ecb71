"""Calls that wait to run, and the workers that have found that they cannot run them.

During a deploy, workers have different versions of a tool. Only a worker can tell whether its
version takes a call, so each records the calls that it cannot take: its misfits. Once every live
worker of the agent has done so, the call's row says why it cannot run, and so does its request.
"""

from collections.abc import AsyncIterator, Collection
from enum import Enum, auto
from typing import Any, NamedTuple

import sqlalchemy as sa

from sayso.core.calls.subjects import Subject
from sayso.core.masking.masks import Masked
from sayso.core.runs import timeline
from sayso.ledger.calls import open_calls
from sayso.ledger.calls.open_calls import CallState
from sayso.ledger.db import values
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.schema import calls, misfits, requests, runs
from sayso.ledger.maintenance import processes
from sayso.ledger.runs import owners

_PAGE = 200
# The status is a literal, or the partial index on it could not be used.
_OPEN = (
    sa.select(*calls.c["id", "run_id", "agent", "subject", "cannot_run"])
    .where(calls.c.status == sa.literal_column("'open'"), calls.c.id > sa.bindparam("after"))
    .order_by(calls.c.id)
    .limit(_PAGE)
)
_NOTICE = sa.select(*calls.c["status", "subject", "tool", "cannot_run"]).where(
    calls.c.id == sa.bindparam("id")
)
_LATEST_REQUEST = (
    sa.select(requests.c.id)
    .where(requests.c.call_id == sa.bindparam("id"))
    .order_by(requests.c.created_at.desc())
    .limit(1)
)


class Taker(Enum):
    """Who may yet take the work that a worker has found that it cannot do."""

    LIVE_WORKER = auto()
    RESTARTING_WORKER = auto()
    NOBODY = auto()


class WaitingCall(NamedTuple):
    call: CallState
    subject: Subject
    request_id: str | None
    """The call's latest request."""


class Waiting(Store):
    async def rows(self) -> AsyncIterator[Any]:
        """Yield each open call's `id`, `run_id`, `agent`, `subject` and `cannot_run`."""
        after = ""
        while page := await self._rows(after):
            for row in page:
                yield row
            after = page[-1].id

    @reads
    def _rows(self, tx: Tx, after: str) -> list[Any]:
        return list(tx.execute(_OPEN, {"after": after}))

    @reads
    def get(self, tx: Tx, call_id: str) -> WaitingCall | None:
        """Read an open call. Returns None if it is `ask_human`, or if its tool is running."""
        call = open_calls.read(tx, call_id)
        if not call or call.row.status != "open" or (call.execution and not call.execution.result):
            return None
        subject = values.subject(tx, call.row.subject)
        return WaitingCall(call, subject, _latest_request(tx, call_id)) if subject.call else None

    @reads
    def runs_of(self, tx: Tx, agents: Collection[str] | None = None) -> dict[str, str]:
        """Return the agent of each open run, by the run's id. None stands for every agent."""
        query = sa.select(runs.c.id, runs.c.agent).where(runs.c.status == "running")
        query = query if agents is None else query.where(runs.c.agent.in_(list(agents)))
        return {row.id: row.agent for row in tx.execute(query)}

    @writes
    def pass_on(
        self, tx: Tx, call: Any, about: str, worker_id: str, ignored: set[str], cause: Masked | None
    ) -> Taker:
        """Record that a worker cannot run a call, or check an edit of it, and say who else may.

        `call` has the call's `id` and `run_id`. `about` is the reference of its subject, or names
        the edit. `ignored` has the processes that are known to be of no use. If no live worker is
        left, `cause` is shown on the call's request.
        """
        owners.lock_run(tx, call.run_id)
        key = {"call_id": call.id, "about": about}
        tx.insert_missing(misfits, worker_id=worker_id, **key)
        ignored = ignored.union(
            tx.execute(sa.select(misfits.c.worker_id).filter_by(**key)).scalars()
        )
        others = [pulse for id, pulse in processes.pulses(tx).items() if id not in ignored]
        if any(pulse.is_alive for pulse in others):
            return Taker.LIVE_WORKER
        if cause:
            _set_notice(tx, call, about, cause)
        return Taker.RESTARTING_WORKER if any(each.is_recent for each in others) else Taker.NOBODY

    @writes
    def can_run(self, tx: Tx, call: Any, ref: str, worker_id: str) -> None:
        """Take the notice off a call's request, because this worker can run the call."""
        owners.lock_run(tx, call.run_id)
        tx.execute(misfits.delete().filter_by(call_id=call.id, about=ref, worker_id=worker_id))
        _set_notice(tx, call, ref, None)


def _set_notice(tx: Tx, call: Any, ref: str, cause: Masked | None) -> None:
    row = tx.first(_NOTICE, id=call.id)
    if (row.status, row.subject) != ("open", ref) or row.cannot_run == cause:
        return
    tx.update(calls, call.id, cannot_run=cause)
    if not (row.cannot_run and cause):  # Workers that differ may each give another cause.
        entry = timeline.call_blocked(call.id, row.tool, cause)
        tx.emit(entry, call.run_id, _latest_request(tx, call.id))


def _latest_request(tx: Tx, call_id: str) -> str | None:
    return tx.execute(_LATEST_REQUEST, {"id": call_id}).scalar()
