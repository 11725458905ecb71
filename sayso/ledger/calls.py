"""Calls: what was asked for, and how each ended."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

import sqlalchemy as sa

from sayso.core import calls as endings
from sayso.core.calls import CallStatus, Ending, Subject
from sayso.core.masking import scrub
from sayso.core.messages import PlannedCall
from sayso.core.runs import Page
from sayso.core.text import shorten
from sayso.core.verdicts import Call, Verdict
from sayso.ledger import values
from sayso.ledger.database import Store, Tx, reads, writes
from sayso.ledger.paging import page
from sayso.ledger.schema import calls, executions, requests
from sayso.ledger.schema import values as values_table

LOCK_CALL = sa.select(calls).where(calls.c.id == sa.bindparam("id")).with_for_update()
_UNFINISHED = sa.select(executions.c.id).where(
    executions.c.call_id == sa.bindparam("id"), executions.c.result.is_(None)
)
_REQUEST = sa.select(requests.c.id).where(requests.c.call_id == sa.bindparam("id"))
_PLANS = {"allow": "Allowed", "ask": "Policy asks about", "deny": "Denied", "invalid": "Invalid"}


@dataclass(frozen=True)
class PastCall:
    id: str
    run_id: str | None
    at: datetime
    summary: str
    call: Call
    verdict: Verdict


def add(
    tx: Tx, id: str, subject: Subject, run_id: str | None = None, step: int = 0, position: int = 0
) -> None:
    ref = values.put(tx, subject)
    tx.insert_new(
        calls,
        id=id,
        run_id=run_id,
        step=step,
        position=position,
        agent=subject.shown.agent,
        tool=subject.shown.tool,
        proposed=ref,
        subject=ref,
        status="open",
        created_at=tx.now,
    )


def announce(tx: Tx, run_id: str, call: PlannedCall, subject: Subject) -> None:
    """Put a call and its verdict on the timeline. A question gets there as a request."""
    if call.plan == "question":
        return
    summary = f"{_PLANS[call.plan]}: {call.summary}"
    data: dict[str, Any] = {"call_id": call.id, "tool": call.tool, "effect": call.plan}
    if verdict := subject.verdict:
        data |= verdict.model_dump(mode="json", exclude={"terms"})
        summary += "".join(f" ({error})" for error in verdict.errors)
        summary += "" if verdict.mode == "default" else f" (mode {verdict.mode})"
    tx.emit("call.assessed", summary, run_id, None, **data)


def close(
    tx: Tx, id: str, ending: Ending, *, shown: str | None = None, overwrite: bool = False
) -> CallStatus:
    """End a call, and return how it ended: the first way, unless a tool's result overwrites it."""
    row = tx.first(LOCK_CALL, id=id)
    if row.status != "open" and not overwrite:
        return cast(CallStatus, row.status)
    if ending.status == "cancelled" and tx.first(_UNFINISHED, id=id):
        ending = endings.interrupted()
    subject = values.subject(tx, row.subject)
    shown = scrub(ending.observation if shown is None else shown, subject.secrets)
    if row.subject != row.proposed and values.subject(tx, row.proposed).digest != subject.digest:
        ending = endings.as_edited(ending, subject.shown.arguments or {})
    tx.update(calls, id, status=ending.status, observation=ending.observation, ended_at=tx.now)
    if ending.status != "answered":
        ran = ending.status == "succeeded"
        summary = f"{row.tool or 'Question'}{' returned' if ran else ''}: {shorten(shown, 300)}"
        data = {"call_id": id, "tool": row.tool, "result": shorten(shown, 10_000)}
        tx.emit(f"call.{ending.status}", summary, row.run_id, lone_request(tx, row), **data)
    return ending.status


def lone_request(tx: Tx, call: Any) -> str | None:
    """With no run, a call's events belong to its request."""
    if call.run_id:
        return None
    return tx.execute(_REQUEST, {"id": call.id}).scalar()


class Calls(Store):
    @writes
    def close(self, tx: Tx, id: str, ending: Ending) -> CallStatus:
        return close(tx, id, ending)

    async def past(self) -> AsyncIterator[PastCall]:
        """Every call that policy has assessed, as first asked for, oldest first."""
        cursor = None
        while True:
            found: Page[Any] = await self._proposed(cursor)
            for row in found.items:
                subject = Subject.model_validate(row.body)
                if subject.call and subject.verdict:
                    where = (row.id, row.run_id, row.created_at)
                    yield PastCall(*where, subject.summary, subject.call, subject.verdict)
            if not (cursor := found.next_cursor):
                return

    @reads
    def _proposed(self, tx: Tx, cursor: str | None) -> Page[Any]:
        query = sa.select(calls.c.id, calls.c.run_id, calls.c.created_at, values_table.c.body)
        query = query.join(values_table, values_table.c.ref == calls.c.proposed)
        return page(tx, query, calls.c.created_at, lambda row: row, 200, cursor, newest_first=False)
