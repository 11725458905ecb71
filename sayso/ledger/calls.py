"""Calls: what was asked for, and how each ended."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

import sqlalchemy as sa

from sayso.core import endings, search, timeline
from sayso.core.endings import CallStatus, Ending, Result
from sayso.core.ids import external_request_id
from sayso.core.masking import Masked
from sayso.core.runs import Cursor, Page
from sayso.core.subjects import Subject
from sayso.core.text import shorten
from sayso.core.verdicts import Call, Verdict
from sayso.core.withholding import without_notes
from sayso.ledger import budgets, parts, values
from sayso.ledger.database import Store, Tx, reads, writes
from sayso.ledger.paging import page
from sayso.ledger.schema import calls, executions, requests

_SHOWN_CHARS = 500
LOCK_CALL = sa.select(calls).where(calls.c.id == sa.bindparam("id")).with_for_update()
_UNFINISHED = sa.select(executions.c.delegated).where(
    executions.c.call_id == sa.bindparam("id"), executions.c.result.is_(None)
)
_REQUEST = sa.select(requests.c.id).where(requests.c.call_id == sa.bindparam("id"))


@dataclass(frozen=True)
class PastCall:
    id: str
    run_id: str | None
    at: datetime
    subject: Subject
    call: Call
    verdict: Verdict


def add(tx: Tx, id: str, subject: Subject, owner: str, step: int = 0, position: int = 0) -> None:
    """Record a call. `owner` is the id of its run's workflow, or of its external request's."""
    ref, shown = values.put(tx, subject, owner), subject.shown
    run_id = None if external_request_id(owner) else owner
    if tx.insert_new(
        calls,
        id=id,
        run_id=run_id,
        step=step,
        position=position,
        agent=shown.agent,
        tool=shown.tool,
        proposed=ref,
        subject=ref,
        status="open",
        created_at=tx.now,
    ):
        digest = parts.digest_of(subject, tx.db.digest_key)
        tx.link(parts.of_proposal(id, run_id, shown.agent, shown.tool, tx.now, digest))
        tx.link(parts.of_assessment(id, subject, tx.db.digest_key))


def replace_subject(tx: Tx, id: str, ref: str, subject: Subject) -> None:
    tx.update(calls, id, subject=ref)
    tx.link(parts.of_assessment(id, subject, tx.db.digest_key))


def set_outcome(tx: Tx, id: str, status: CallStatus, **content: Any) -> None:
    tx.update(calls, id, status=status, ended_at=tx.now, **content)
    tx.link(parts.of_outcome(id, status, tx.now))
    tx.count("calls", status)


def close(tx: Tx, id: str, ending: Ending, *, result: Result | None = None) -> CallStatus:
    """End a call, and return how it ended: the first way, unless a tool's result overwrites it."""
    row = tx.first(LOCK_CALL, id=id)
    if row.status != "open" and result is None:
        return cast(CallStatus, row.status)
    if ending.status == "cancelled" and (unfinished := tx.first(_UNFINISHED, id=id)):
        if unfinished.delegated:  # The sub-agent is being stopped, and its end will end the call.
            return ending.status
        ending = endings.interrupted()
    subject = values.subject(tx, row.subject)
    if subject.charges:
        budgets.give_back(tx, id)
    shown = result.shown if result else None
    shown = subject.scrub(ending.observation) if shown is None else shown
    if row.subject != row.proposed and not subject.is_same_call(values.subject(tx, row.proposed)):
        ending = endings.as_edited(ending, subject.shown.arguments, subject.shown.omitted)
    told = [ending.observation, *result.files] if result and result.files else ending.observation
    set_outcome(tx, id, ending.status, observation=told, **result_columns(shown))
    if ending.status != "answered":
        emit(tx, row, timeline.call_ended(id, row.tool, ending.status, shown))
    return ending.status


def result_columns(shown: Masked) -> dict[str, str]:
    start = shorten(shown, _SHOWN_CHARS)
    return {"shown": start, "search": search.indexed(without_notes(start))}


def emit(tx: Tx, call: Any, entry: timeline.Entry) -> None:
    """Put an event on the timeline of the call's run or, with no run, of its request."""
    request_id = None if call.run_id else tx.execute(_REQUEST, {"id": call.id}).scalar()
    tx.emit(entry, call.run_id, request_id)


class Calls(Store):
    @writes
    def close(self, tx: Tx, id: str, ending: Ending) -> CallStatus:
        return close(tx, id, ending)

    @writes
    def ask_about(self, tx: Tx, id: str, allowed: str, asking: Subject) -> Subject | None:
        """Make a call that was `allowed` one that asks, and give back what it reserved.

        Returns the subject that it asks with, which is the first to be stored. None if it is over.
        """
        row = tx.first(LOCK_CALL, id=id)
        if row.subject != allowed:
            return values.subject(tx, row.subject)
        if row.status != "open" or tx.first(_UNFINISHED, id=id):
            return None
        replace_subject(tx, id, values.put(tx, asking, row.run_id), asking)
        budgets.give_back(tx, id)
        assert asking.verdict
        emit(tx, row, timeline.call_reassessed(id, asking.summary, asking.verdict))
        return asking

    @reads
    def subject(self, tx: Tx, id: str) -> Subject:
        ref = tx.execute(sa.select(calls.c.subject).where(calls.c.id == id)).scalar_one()
        return values.subject(tx, ref)

    async def past(self) -> AsyncIterator[PastCall]:
        """Yield every call that policy has assessed, as first asked for, oldest first."""
        cursor = None
        while True:
            found: Page[Any] = await self._proposed(cursor)
            for row in found.items:
                subject = Subject.model_validate(row.body)
                if subject.call and subject.verdict:
                    where = (row.id, row.run_id, row.created_at)
                    yield PastCall(*where, subject, subject.call, subject.verdict)
            if not (cursor := found.next_cursor):
                return

    @reads
    def _proposed(self, tx: Tx, cursor: Cursor) -> Page[Any]:
        body = values.body_of(calls.c.proposed).label("body")
        query = sa.select(calls.c.id, calls.c.run_id, calls.c.created_at, body)
        return page(tx, query, calls.c.created_at, 200, cursor, newest_first=False)
