"""Storing calls: what each asked for, and its outcome."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from sayso.core.calls import outcomes
from sayso.core.calls.external import outcome_of
from sayso.core.calls.outcomes import CallOutcome, CallStatus, Result
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Call, Verdict
from sayso.core.ids import external_request_id
from sayso.core.masking.masks import Masked
from sayso.core.requests.state import RequestState
from sayso.core.runs import timeline
from sayso.core.runs.run import Cursor, Page
from sayso.core.runs.turns import Turn
from sayso.core.runs.withholding import without_notes
from sayso.core.search import indexed
from sayso.core.wording.text import shorten
from sayso.ledger.audit import entries
from sayso.ledger.calls import budgets
from sayso.ledger.db import values
from sayso.ledger.db.database import Store, Tx, reads
from sayso.ledger.db.paging import page
from sayso.ledger.db.schema import calls, executions, requests, turns
from sayso.ledger.runs import owners, texts

_MASKED_RESULT_CHARS = 500
_UNFINISHED = sa.select(executions.c.delegated).where(
    executions.c.call_id == sa.bindparam("id"), executions.c.result.is_(None)
)
_REQUEST = sa.select(requests.c.id).where(requests.c.call_id == sa.bindparam("id"))


@dataclass
class CallRow:
    """A call's row, cached for the transaction. Code that updates the row must update this too."""

    id: str
    run_id: str | None
    step: int
    position: int
    tool: str | None
    proposed: str
    """The key in `large_values` of the subject as it was first proposed."""
    subject: str
    """The key in `large_values` of the current subject, which an edit or a new verdict replaces."""
    status: CallStatus = "open"
    shown: Masked | None = None
    """The start of the call's result, masked."""


_FIELDS = tuple(CallRow.__annotations__)
ROW = sa.select(*calls.c[_FIELDS]).where(calls.c.id == sa.bindparam("id"))
_TURN = sa.select(turns.c.turn).where(
    turns.c.run_id == sa.bindparam("run_id"), turns.c.step == sa.bindparam("step")
)
_ANY_EXECUTION = (
    sa.select(executions.c.id).where(executions.c.call_id == sa.bindparam("id")).limit(1)
)


@dataclass(frozen=True)
class PastCall:
    """A stored call as it was first proposed, with the verdict that policy gave it then."""

    id: str
    run_id: str | None
    at: datetime
    subject: Subject
    call: Call
    verdict: Verdict


def add(tx: Tx, id: str, subject: Subject, owner: str, step: int = 0, position: int = 0) -> CallRow:
    """Record a new call. `owner` is the workflow id of its run or of its external request."""
    ref, masked = values.put(tx, subject, owner), subject.shown
    run_id = None if external_request_id(owner) else owner
    row = tx.known[CallRow, id] = CallRow(id, run_id, step, position, masked.tool, ref, ref)
    tx.insert(calls, **vars(row), agent=masked.agent, created_at=tx.now)
    digest = entries.digest_of(subject, tx.db.digest_key)
    tx.link(entries.of_proposal(id, run_id, masked.agent, masked.tool, tx.now, digest))
    tx.link(entries.of_assessment(id, subject, tx.db.digest_key))
    return row


def read(tx: Tx, id: str) -> CallRow:
    """Return a call's row. The caller must have locked the call's run or external request."""
    return tx.known.get((CallRow, id)) or row_of(tx, tx.first(ROW, id=id))


def row_of(tx: Tx, found: Any) -> CallRow:
    """Build and cache a `CallRow` from a query's row that begins with the columns of `ROW`."""
    row: CallRow = tx.known.setdefault((CallRow, found[0]), CallRow(*found[: len(_FIELDS)]))
    return row


def turn_of(tx: Tx, run_id: str, step: int) -> Turn:
    if (key := (Turn, run_id, step)) not in tx.known:
        tx.known[key] = Turn.model_validate_json(tx.first(_TURN, run_id=run_id, step=step).turn)
    turn: Turn = tx.known[key]
    return turn


def replace_subject(tx: Tx, id: str, ref: str, subject: Subject) -> None:
    read(tx, id).subject = ref
    tx.update(calls, id, subject=ref, cannot_run=None)
    tx.link(entries.of_assessment(id, subject, tx.db.digest_key))


def set_outcome(tx: Tx, row: CallRow, status: CallStatus, **content: Any) -> None:
    row.status, row.shown = status, content.get("shown")
    tx.update(calls, row.id, status=status, ended_at=tx.now, **content)
    tx.link(entries.of_outcome(row.id, status, tx.now))
    tx.count("calls", status)


def close(tx: Tx, id: str, outcome: CallOutcome, *, result: Result | None = None) -> None:
    """Give a call its outcome. The first outcome stands, unless a tool's `result` replaces it."""
    row = read(tx, id)
    if row.status != "open" and result is None:
        return
    if outcome.status == "cancelled" and (unfinished := tx.first(_UNFINISHED, id=id)):
        if unfinished.delegated:  # The call will end when its sub-agent's run has stopped.
            return
        outcome = outcomes.interrupted()
    elif outcome.status == "cancelled" and row.run_id and owners.run_of(tx, row.run_id).is_behind:
        outcome = outcomes.unanswered("the ledger has lost steps of its run, so it may have run.")
    subject = values.subject(tx, row.subject)
    if subject.charges:
        budgets.give_back(tx, id)
    masked = result.shown if result else None
    masked = subject.scrub(outcome.observation) if masked is None else masked
    unedited = outcome.observation
    if row.subject != row.proposed:
        proposed = values.subject(tx, row.proposed)
        if row.run_id and (update := subject.update_since(proposed)):
            outcome = outcome.but(observation=f"{update}.\n{outcome.observation}")
        if subject.is_edit_of(proposed):
            outcome = outcomes.as_edited(outcome, subject.shown.arguments, subject.shown.omitted)
    more: list[Any] = list(result.files) if result else []
    if result and result.saved:
        more = [{"saved": result.saved, "note": outcome.observation.removesuffix(unedited).strip()}]
    told = [outcome.observation, *more] if more else outcome.observation
    tx.known[CallOutcome, id] = told
    set_outcome(tx, row, outcome.status, observation=told, **result_columns(masked))
    if row.run_id:
        texts.add_call(tx, row.run_id, subject.shown, masked)
    if outcome.status != "answered":
        emit(tx, row, timeline.call_ended(id, subject.shown.tool, outcome.status, masked))


def observation_of(tx: Tx, id: str) -> Any:
    """Return what the model is told of a call that this transaction has ended, or else None."""
    return tx.known.get((CallOutcome, id))


def close_for(tx: Tx, request: RequestState) -> None:
    """End the call of a settled request, unless an approval or an answer lets the call go on."""
    id = request.call_id
    if request.status == "approved" or read(tx, id).status != "open":
        return
    if request.kind == "question" and tx.first(_UNFINISHED, id=id):
        close(tx, id, outcomes.unknown(request))  # The question was whether the tool took effect.
    elif not (request.status == "answered" and tx.first(_ANY_EXECUTION, id=id)):
        close(tx, id, outcome_of(request))


def result_columns(masked: Masked) -> dict[str, str]:
    start = shorten(masked, _MASKED_RESULT_CHARS)
    return {"shown": start, "search": indexed(without_notes(start))}


def emit(tx: Tx, call: Any, entry: timeline.NewEvent) -> None:
    """Put an event on the timeline of the call's run or, with no run, of its request."""
    request_id = None if call.run_id else tx.execute(_REQUEST, {"id": call.id}).scalar()
    tx.emit(entry, call.run_id, request_id)


class Calls(Store):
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
