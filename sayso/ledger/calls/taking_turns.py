"""Letting the calls of one turn run one at a time, because each may change what the next reads."""

import sqlalchemy as sa

from sayso.core.wire.steps import Step, WaitForCalls
from sayso.ledger.calls.open_calls import CallState
from sayso.ledger.db.database import Tx
from sayso.ledger.db.schema import calls, executions, requests

_RUNNING = sa.exists().where(
    executions.c.call_id == calls.c.id, executions.c.result.is_(None), executions.c.doubt.is_(None)
)
_OF_CALL = requests.c.run_id == calls.c.run_id, requests.c.call_id == calls.c.id
_PENDING = sa.exists().where(*_OF_CALL, requests.c.status == "pending")
_APPROVED = sa.exists().where(*_OF_CALL, requests.c.status == "approved")
_OTHERS = sa.select(
    *calls.c["id", "position", "status"],
    _RUNNING.label("is_running"),
    (_PENDING | calls.c.cannot_run.is_not(None)).label("is_waiting"),
    _APPROVED.label("is_approved"),
).where(calls.c.run_id == sa.bindparam("run_id"), calls.c.step == sa.bindparam("step"))


def step_instead(tx: Tx, call: CallState, ended_before: int, again: Step) -> Step | None:
    """Return what a call must do in place of being claimed, or None if its turn has come.

    It waits for the calls that are running, and for earlier ones that are about to. If more than
    `ended_before` calls have ended, it was prepared without their changes, so its step is `again`.
    """
    row = call.row
    others = tx.execute(_OTHERS, {"run_id": row.run_id, "step": row.step}).all()
    still_open = [each for each in others if each.status == "open"]
    ahead = tuple(
        each.id
        for each in still_open
        if each.is_running
        # An allowed call may be waiting for a gated one, which must not hold up an approved call.
        or (
            each.position < row.position
            and not each.is_waiting
            and each.is_approved == bool(call.approval)
        )
    )
    if ahead:
        return WaitForCalls(call_ids=ahead)
    return again if len(others) - len(still_open) > ended_before else None
