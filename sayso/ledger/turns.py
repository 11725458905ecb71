"""The conversation: one immutable entry for each model turn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from sayso.core import timeline
from sayso.core.base import JsonObject, Record
from sayso.core.endings import Ending
from sayso.core.erasure import was_erased
from sayso.core.masking import Masked
from sayso.core.messages import Turn
from sayso.core.runs import Usage
from sayso.core.subjects import Subject
from sayso.ledger import budgets, calls, lineage, runs, values
from sayso.ledger.database import Store, Tx, reads, writes
from sayso.ledger.lineage import Ancestor
from sayso.ledger.schema import calls as calls_table
from sayso.ledger.schema import messages, turns
from sayso.ledger.schema import runs as runs_table

_RUN_ID = sa.bindparam("run_id", type_=turns.c.run_id.type)
_STEP = sa.bindparam("step", type_=sa.Integer)
_SENT = sa.select(sa.func.count()).where(messages.c.run_id == runs_table.c.id).label("messages")
_RUN = sa.select(runs_table, _SENT).where(runs_table.c.id == _RUN_ID)
_FROM_STEP = (
    sa.select(turns).where(turns.c.run_id == _RUN_ID, turns.c.step >= _STEP).order_by(turns.c.step)
)
_TURN = sa.select(turns).where(turns.c.run_id == _RUN_ID, turns.c.step == _STEP)
_RESULTS = (
    sa.select(calls_table.c.observation, calls_table.c.proposed, calls_table.c.subject)
    .where(calls_table.c.run_id == _RUN_ID, calls_table.c.step == _STEP)
    .order_by(calls_table.c.position)
)


Observation = str | list[Any] | None
"""Text, or a list of the text and then its files. None if the call has not ended."""


class Feedback(Record):
    """What the model is told, in its next turn, of a typed answer."""

    text: str
    is_fault: bool = False


@dataclass(frozen=True)
class Entry:
    messages: str
    secrets: Sequence[str]
    feedback: Feedback | None = None


@dataclass(frozen=True)
class Past:
    """Some turns, and what came of the last one's calls."""

    entries: list[Entry] = field(default_factory=list)
    results: list[Observation] = field(default_factory=list)
    edited_secrets: list[str] = field(default_factory=list)
    """Those of the last turn's edited calls, which no entry has yet."""
    unanswered: list[str] = field(default_factory=list)
    """What people said after the last turn: unread messages, and inputs that got no turn."""


@dataclass(frozen=True)
class Progress:
    """What the ledger holds of a run as it comes to a step."""

    started_by: str | None
    input: Masked
    context: JsonObject
    secrets: Sequence[str]
    is_follow_up: bool
    above: list[Ancestor]
    tokens: int
    cut_short: bool
    """It failed or was cancelled."""
    stored: Turn | None
    """This step's turn, if it has been taken already."""
    past: Past
    unread: dict[str, str]
    """The text of each message that no turn has read, by its id."""
    messages: int
    """How many it has been sent in all."""


@dataclass(frozen=True)
class NewTurn:
    turn: Turn
    entry: Entry
    usage: Usage
    said: Masked
    subjects: Sequence[tuple[Subject, Ending | None]]
    read: Sequence[str]
    """The ids of the messages that the model was given."""
    fault: Masked | None = None
    """What is wrong with its typed answer."""
    output: Masked | None = None
    result: Any = None


def chain(tx: Tx, run_id: str) -> list[tuple[Any, int | None]]:
    """List the rows of the runs that make up a conversation, oldest first and this run last.

    Each earlier one comes with its number of turns when it was followed up. A reset may add more.
    """
    found: list[tuple[Any, int | None]] = [(tx.first(_RUN, run_id=run_id), None)]
    while (later := found[-1][0]).continues:
        found.append((tx.first(_RUN, run_id=later.continues), later.inherited_turns))
    return found[::-1]


def left_unread(tx: Tx, run_id: str, steps: int) -> Sequence[Any]:
    """Return the rows of the messages that a run's first `steps` turns did not read."""
    unread = sa.or_(messages.c.step.is_(None), messages.c.step >= steps)
    query = sa.select(messages).where(messages.c.run_id == run_id, unread)
    return tx.execute(query.order_by(messages.c.position)).all()


def secrets_of(tx: Tx, run_id: str) -> list[str]:
    """Return every secret that a run's conversation is known to hold."""
    rows = [row for row, _ in chain(tx, run_id)]
    ids = [row.id for row in rows]
    found = tx.execute(sa.select(turns.c.secrets).where(turns.c.run_id.in_(ids))).scalars().all()
    edited = calls_table.c.run_id.in_(ids), calls_table.c.subject != calls_table.c.proposed
    refs = tx.execute(sa.select(calls_table.c.subject).where(*edited)).scalars().all()
    groups = (*found, *(row.secrets or () for row in rows))
    groups += tuple(values.subject(tx, ref).secrets for ref in refs)
    return [secret for group in groups for secret in group]


def _past(tx: Tx, run_id: str, rows: Sequence[Any], steps: int) -> Past:
    """Read a run's first `steps` turns from its `rows`, and the results of the last."""
    before = tx.execute(_RESULTS, {"run_id": run_id, "step": steps - 1}).all() if steps else []
    edited = [values.subject(tx, row.subject) for row in before if row.subject != row.proposed]
    entries = [
        Entry(
            row.messages, row.secrets, row.feedback and Feedback.model_validate_json(row.feedback)
        )
        for row in rows
        if row.step < steps
    ]
    secrets = [secret for subject in edited for secret in subject.secrets]
    return Past(entries, [row.observation for row in before], secrets)


class Turns(Store):
    @reads
    def progress(self, tx: Tx, run_id: str, step: int, known: int) -> Progress | None:
        """Read what a step needs. `known` is how many entries the caller has already."""
        run = tx.first(_RUN, run_id=run_id)
        if run is None:
            return None
        if run.erased_at:
            raise was_erased(run_id)
        rows = tx.execute(_FROM_STEP, {"run_id": run_id, "step": min(known, step)}).all()
        stored = [Turn.model_validate_json(row.turn) for row in rows if row.step == step]
        return Progress(
            started_by=run.started_by,
            input=run.input,
            context=run.context or {},
            secrets=run.secrets or (),
            is_follow_up=run.continues is not None,
            above=lineage.above(tx, run_id) if run.parent_id else [],
            tokens=run.input_tokens + run.output_tokens,
            cut_short=run.status in ("failed", "cancelled"),
            stored=stored[0] if stored else None,
            past=_past(tx, run_id, rows, step),
            unread={row.id: row.text for row in runs.unread(tx, run_id)} if run.messages else {},
            messages=run.messages,
        )

    @reads
    def inherited(self, tx: Tx, run_id: str) -> Past:
        """Read the conversation that a follow-up begins with. It is never copied."""
        entries: list[Entry] = []
        last, unanswered = Past(), list[str]()
        for run, steps in chain(tx, run_id)[:-1]:
            if run.erased_at:
                raise was_erased(run.id)
            if steps:
                rows = tx.execute(_FROM_STEP, {"run_id": run.id, "step": 0}).all()
                last, unanswered = _past(tx, run.id, rows, steps), []
                entries += last.entries
            else:
                unanswered.append(run.input)
            unanswered += [message.text for message in left_unread(tx, run.id, steps or 0)]
        return Past(entries, last.results, last.edited_secrets, unanswered)

    @writes
    def add(self, tx: Tx, run_id: str, step: int, new: NewTurn, now: datetime) -> Turn | None:
        """Store a turn with its calls, and complete the run if it is the last.

        If another attempt got there first, its turn stands. None if the run was cut short.
        Raises `Overdrawn`, and stores nothing, if an allowed call does not fit a budget.
        """
        turn, entry, is_open = new.turn, new.entry, runs.is_open(tx, run_id)
        overtaken = turn.final and any(row.id not in new.read for row in runs.unread(tx, run_id))
        turn = turn.but(final=False) if overtaken else turn
        row = {"messages": entry.messages, "secrets": list(entry.secrets)}
        row |= {"feedback": entry.feedback.model_dump_json()} if entry.feedback else {}
        if not is_open or not tx.insert_new(
            turns, run_id=run_id, step=step, turn=turn.model_dump_json(), **row
        ):
            first = tx.first(_TURN, run_id=run_id, step=step)
            if not first or first.messages != entry.messages:  # This reply was paid for too.
                runs.charge(tx, run_id, new.usage)
            return Turn.model_validate_json(first.turn) if first else None
        runs.charge(tx, run_id, new.usage)
        if new.read:
            read = messages.c.run_id == run_id, messages.c.id.in_(new.read)
            tx.execute(messages.update().where(*read).values(step=step))
        if new.said:
            tx.emit(timeline.model_said(step, new.said), run_id)
        if new.fault:
            tx.emit(timeline.answer_refused(new.fault), run_id)
        if overtaken:
            tx.emit(timeline.ANSWER_OVERTAKEN, run_id)
        for position, (subject, ending) in enumerate(new.subjects):
            call = turn.calls[position]
            calls.add(tx, call.id, subject, run_id, step, position)
            if call.plan != "question":  # A question reaches the timeline as a request.
                failure = subject.shown.facts_error
                tx.emit(timeline.call_assessed(call, subject.verdict, failure), run_id)
            if ending:
                calls.close(tx, call.id, ending)
        subjects = {call.id: new.subjects[n][0] for n, call in enumerate(turn.calls)}
        budgets.reserve(tx, subjects, run_id, now)
        if turn.final:
            runs.end(tx, run_id, "completed", None, new.output, new.result)
        return turn
