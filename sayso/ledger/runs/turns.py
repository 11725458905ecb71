"""Storing and reading a run's conversation, as one immutable row for each turn."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import sqlalchemy as sa

from sayso.core.base import JsonObject, Record
from sayso.core.calls import outcomes
from sayso.core.calls.outcomes import CallOutcome
from sayso.core.calls.subjects import Subject
from sayso.core.limits import TURNS_SECONDS
from sayso.core.masking.masks import Masked
from sayso.core.runs import timeline
from sayso.core.runs.attachments import Attachment
from sayso.core.runs.compaction import Compaction, PastCall
from sayso.core.runs.erasure import was_erased
from sayso.core.runs.run import Usage
from sayso.core.runs.turns import Turn
from sayso.core.wire.activity_payloads import OpenCall, Position, RunOutcome
from sayso.core.wire.steps import Done, RunTool
from sayso.ledger.calls import budgets, calls, claims, steps
from sayso.ledger.calls.calls import CallRow
from sayso.ledger.calls.claims import Job
from sayso.ledger.calls.executions import Owner
from sayso.ledger.calls.open_calls import CallState
from sayso.ledger.db import values
from sayso.ledger.db.database import Store, Tx, reads
from sayso.ledger.db.grouping import writes_in_groups
from sayso.ledger.db.schema import calls as calls_table
from sayso.ledger.db.schema import messages, turns
from sayso.ledger.db.schema import runs as runs_table
from sayso.ledger.requests.grants import Meets
from sayso.ledger.runs import compactions, files, late_calls, lineage, owners, runs, texts
from sayso.ledger.runs.late_calls import LateCall
from sayso.ledger.runs.lineage import Ancestor
from sayso.ledger.runs.owners import LockedRun

_RUN_ID = sa.bindparam("run_id", type_=turns.c.run_id.type)
_STEP = sa.bindparam("step", type_=sa.Integer)
_LAST_ASKED = sa.select(sa.func.max(messages.c.step)).where(
    messages.c.run_id == _RUN_ID, messages.c.wants_answer.is_not(None)
)
_SENT = sa.select(sa.func.count()).where(messages.c.run_id == runs_table.c.id).label("messages")
_LAST = sa.select(sa.func.max(turns.c.step)).where(turns.c.run_id == runs_table.c.id).label("last")
_RUN = sa.select(runs_table, _SENT, _LAST).where(runs_table.c.id == _RUN_ID)
_FROM_STEP = (
    sa.select(turns).where(turns.c.run_id == _RUN_ID, turns.c.step >= _STEP).order_by(turns.c.step)
)
_TURN = sa.select(turns).where(turns.c.run_id == _RUN_ID, turns.c.step == _STEP)
_RESULTS = (
    sa.select(
        *calls_table.c["id", "tool", "observation", "proposed", "subject", "status", "ended_at"]
    )
    .where(calls_table.c.run_id == _RUN_ID, calls_table.c.step == _STEP)
    .order_by(calls_table.c.position)
)


Observation = str | list[Any] | None
"""What the model is told of a call: text, or a list of text and files. None if it has none.

For an adopted agent, the list has the text and then the result in its framework's own form.
"""


class Feedback(Record):
    """What the model is told about its typed answer, in its next turn."""

    text: str
    is_fault: bool = False


@dataclass(frozen=True)
class TurnEntry:
    """One stored turn: its prompt and reply in Pydantic AI's JSON, and its new secrets."""

    messages: str
    secrets: Sequence[str]
    feedback: Feedback | None = None
    parsed: Any = field(default=None, compare=False)
    """The prompt and the reply themselves, if their writer has kept them."""
    compaction: Compaction | None = None
    """Set if this turn was the first to use it. `secrets` then has the earlier turns' too."""


@dataclass(frozen=True)
class Past:
    """Consecutive stored turns, with the results of the last turn's calls."""

    entries: list[TurnEntry] = field(default_factory=list)
    results: list[Observation] = field(default_factory=list)
    edited_secrets: list[str] = field(default_factory=list)
    """Secrets in the arguments that reviewers edited in the last turn's calls.

    The edits came after that turn was stored, so its entry does not list these secrets.
    """
    unanswered: list[str] = field(default_factory=list)
    """Text from people that the model has not seen yet, and gets in its next prompt.

    This is the run's input, before its first turn. A follow-up also gets what the earlier runs
    left: their unread messages, and the input of any run that ended before taking a turn.
    """
    open_calls: dict[str, str | None] = field(default_factory=dict)
    """The last turn's calls that have not ended, with their tools."""
    first: int = 0
    """How many turns before `entries` were left out, because the caller has them cached."""
    ended: list[Observation] = field(default_factory=list)
    """The `results` of the calls that have ended, in the order that they did."""
    is_enough: bool = False
    """True if a summary covers every turn before `entries`, so the caller needs none of them."""


class AtCall(NamedTuple):
    """The turns up to the one that made a call, and that turn's `Past.ended`."""

    entries: list[TurnEntry]
    ended: list[Observation]


@dataclass(frozen=True)
class Progress:
    """Everything that the ledger has about a run that its next turn needs."""

    started_by: str | None
    input: Masked
    context: JsonObject
    end_user: str | None
    files: tuple[Attachment, ...]
    secrets: Sequence[str]
    continues: str | None
    above: list[Ancestor]
    tokens: int
    step: int
    """How many turns the run has taken."""
    count: int
    """How many turns and claims the ledger has recorded for the run: its `progress` column.

    The workflow sends this number back with each activity. If the ledger's number is then lower,
    the ledger has been restored from an older backup.
    """
    epoch: int
    """A number that changes whenever a restore of the ledger has lost steps of the run.

    Workers cache turns along with this number, and drop the cached turns when it changes.
    """
    outcome: RunOutcome | None
    failed_in: str | None
    is_stopping: bool
    past: Past
    unread: dict[str, str]
    """The text of each message that no turn has read, by its id."""
    unread_files: Sequence[tuple[Attachment, bytes]]
    messages: int
    """How many messages the run has been sent in all."""
    counts_from: int | None
    """The turn that reads the latest message of a conversation. `max_steps` counts from there.

    None if the run has had no such message.
    """
    wants_answer: bool
    """Whether a message, or the end user's own decision, gets a turn even while calls wait."""
    late: Sequence[LateCall]

    @property
    def waiting(self) -> dict[str, str | None]:
        """The calls that have not ended, with their tools."""
        return {call.id: call.tool for call in self.late if not call.news} | self.past.open_calls

    @property
    def is_turn_due(self) -> bool:
        """Whether the model has something to read, although some calls have not ended."""
        has_results = bool(self.past.results and not self.past.open_calls)
        return self.wants_answer or has_results or any(call.news for call in self.late)


@dataclass(frozen=True)
class NewTurn:
    """A model's reply, assessed and ready to store."""

    turn: Turn
    entry: TurnEntry
    usage: Usage
    said: Masked
    subjects: Sequence[tuple[Subject, CallOutcome | None]]
    read: Sequence[str]
    """The ids of the messages that the model was given."""
    fault: Masked | None = None
    """What is wrong with its typed answer."""
    output: Masked | None = None
    result: Any = None
    files: Sequence[str] = ()
    """The ids of the files that the model was given for the first time."""
    waiting: Collection[str] = ()
    """The ids of the earlier turns' calls that, as far as the model knows, still wait."""
    told: Collection[str] = ()
    """The ids of the late calls whose outcomes the model was given."""


class Added(NamedTuple):
    """What storing a turn led to: the next step of each call, or the run's outcome."""

    progress: int
    calls: tuple[OpenCall, ...]
    outcome: RunOutcome | None
    reads: tuple[Job, ...] = ()
    """The read-only calls that this commit claimed. If there are any, no other call is open."""


def chain(tx: Tx, run_id: str) -> list[tuple[Any, int | None]]:
    """List the rows of the runs that make up a conversation, oldest first and this run last.

    Each earlier run comes with the number of turns that it had when it was followed up. A reset may
    have added turns since, which are not part of this conversation.
    """
    found: list[tuple[Any, int | None]] = [(tx.first(_RUN, run_id=run_id), None)]
    while (later := found[-1][0]).continues:
        found.append((tx.first(_RUN, run_id=later.continues), later.inherited_turns))
    return found[::-1]


def left_unread(tx: Tx, run_id: str, taken: int) -> Sequence[Any]:
    """Return the rows of the messages that a run's first `taken` turns did not read."""
    unread = sa.or_(messages.c.step.is_(None), messages.c.step >= taken)
    query = sa.select(messages).where(messages.c.run_id == run_id, unread)
    return tx.execute(query.order_by(messages.c.position)).all()


def _past(tx: Tx, run: Any, known: tuple[int, int], taken: int) -> Past:
    """Read a run's first `taken` turns, and the results of the last turn's calls.

    `known` is the epoch and the number of the turns that the caller has cached. Those turns are
    left out, unless the cache is out of date.
    """
    run_id, first = run.id, known[1] if _is_cached(run, known, taken) else 0
    before = tx.execute(_RESULTS, {"run_id": run_id, "step": taken - 1}).all() if taken else []
    edited = [values.subject(tx, row.subject) for row in before if row.subject != row.proposed]
    secrets = [secret for subject in edited for secret in subject.secrets]
    still_open = {row.id: row.tool for row in before if row.status == "open"}
    results = [outcomes.STILL_WAITS if r.id in still_open else r.observation for r in before]
    entries = _entries(tx, run_id, first, taken)
    return Past(entries, results, secrets, [], still_open, first, _as_they_ended(before))


def _entries(tx: Tx, run_id: str, first: int, taken: int) -> list[TurnEntry]:
    rows = tx.execute(_FROM_STEP, {"run_id": run_id, "step": first}).all() if first < taken else []
    return [_entry(row) for row in rows if row.step < taken]


def _entry(row: Any) -> TurnEntry:
    feedback = row.feedback and Feedback.model_validate_json(row.feedback)
    compaction = row.compaction and Compaction.model_validate_json(row.compaction)
    return TurnEntry(row.messages, row.secrets, feedback, compaction=compaction)


def _own_past(tx: Tx, run: Any, known: tuple[int, int], taken: int) -> Past:
    """Act as `_past`, and also leave out the turns that a summary covers if none is cached."""
    is_cold = taken and not _is_cached(run, known, taken)
    if is_cold and (first := compactions.first_needed(tx, run.id, taken)) is not None:
        return replace(_past(tx, run, (_epoch(run), first), taken), is_enough=True)
    return _past(tx, run, known, taken)


def _epoch(run: Any) -> int:
    return run.lost_progress or 0


def _is_cached(run: Any, known: tuple[int, int], taken: int) -> bool:
    return known[0] == _epoch(run) and 0 < known[1] <= taken


def _as_they_ended(rows: Sequence[Any]) -> list[Observation]:
    ended = sorted((row for row in rows if row.ended_at), key=lambda row: row.ended_at)
    return [row.observation for row in ended]


def _if_only_reads(
    position: Position, step: int, new: NewTurn, meets: Meets, reader: Owner | None = None
) -> str | None:
    """Let a turn share its commit if it opens no request, and touches no budget."""
    are_reads = all(call.read_only and call.plan == "allow" for call in new.turn.calls)
    is_free = not any(subject.charges for subject, _ in new.subjects)
    return position.run_id if reader and are_reads and is_free else None


class Turns(Store):
    @reads
    def progress(self, tx: Tx, position: Position, known: tuple[int, int]) -> Progress | None:
        """Read what the run's next turn needs, or return None if the run is not recorded yet.

        `known` is the `Progress.epoch` and the number of the turns that the caller has cached.
        """
        run_id = position.run_id
        run = tx.first(_RUN, run_id=run_id)
        if run is None and not position.progress:
            return None
        owners.require_progress(run, position)
        if run.erased_at:
            raise was_erased(run_id)
        step, epoch = 0 if run.last is None else run.last + 1, run.lost_progress or 0
        is_over = run.status != "running"
        # A later message is left for the next turn, along with its files, which `run` lacks.
        unread = runs.unread(tx, run_id) if run.messages else ()
        unread = [row for row in unread if row.position < run.messages]
        attached, has_news = files.attachments(run.files), bool(unread or not step)
        late = late_calls.of_run(tx, run_id) if run.messages or run.end_user else []
        counts_from = tx.execute(_LAST_ASKED, {"run_id": run_id}).scalar() if run.messages else None
        if any(row.wants_answer is not None for row in unread):
            counts_from = step
        wants_answer, past = (
            any(row.wants_answer for row in unread),
            _own_past(tx, run, known, step),
        )
        if run.end_user and past.open_calls and past.ended and not wants_answer:
            wants_answer = late_calls.has_outcome_for_end_user(tx, run_id)
        return Progress(
            started_by=run.started_by,
            input=run.input,
            context=run.context or {},
            end_user=run.end_user,
            files=attached,
            secrets=[*(run.secrets or ()), *(each for call in late for each in call.secrets)],
            continues=run.continues,
            above=lineage.above(tx, run_id) if run.parent_id else [],
            tokens=run.input_tokens + run.output_tokens,
            step=step,
            count=run.progress,
            epoch=epoch,
            outcome=runs.as_outcome(run_id, run.status, run.output, run.error) if is_over else None,
            failed_in=run.failed_in,
            is_stopping=bool(run.stopping),
            past=past,
            unread={row.id: row.text for row in unread},
            unread_files=files.unread(tx, attached) if has_news else (),
            messages=run.messages,
            counts_from=counts_from,
            wants_answer=wants_answer,
            late=late,
        )

    @reads
    def inherited(self, tx: Tx, run_id: str, known: tuple[int, int]) -> Past:
        """Read the conversation that a follow-up begins with, from the earlier runs' own rows.

        The caller may have cached the conversation of the run that this one continues. `known` is
        that cache's `Progress.epoch` and its number of turns. If the cache is still valid, only the
        turns after it are read. Otherwise the turns since the last summary are.
        """
        own = tx.first(_RUN, run_id=run_id)
        before, count = tx.first(_RUN, run_id=own.continues), own.inherited_turns
        unanswered = list[str]()
        while True:  # Go back to the last run that took a turn.
            if before.erased_at:
                raise was_erased(before.id)
            unread = [message.text for message in left_unread(tx, before.id, count)]
            late = late_calls.of_run(tx, before.id) if before.messages or before.end_user else []
            unread[:0] = (call.news for call in late if call.news)
            unanswered[:0] = unread if count else [before.input, *unread]
            if count:
                break
            if not before.continues:
                return Past(unanswered=unanswered)
            before, count = tx.first(_RUN, run_id=before.continues), before.inherited_turns
        if before.id == own.continues and _is_cached(before, known, count):
            return replace(_past(tx, before, known, count), unanswered=unanswered)
        last = _past(tx, before, (_epoch(before), count), count)
        entries = [*map(_entry, compactions.needed_turns(tx, before.id, count))]
        return replace(last, entries=entries, unanswered=unanswered, first=0)

    @reads
    def past_calls(
        self, tx: Tx, run_id: str, taken: int, read_only: Sequence[str], shown: int, most: int
    ) -> tuple[list[PastCall], dict[str, int]]:
        return compactions.past_calls(tx, run_id, taken, shown, read_only, most)

    @reads
    def at_call(self, tx: Tx, call: CallRow, with_results: bool) -> AtCall:
        """Read a call's conversation, up to the turn that made the call."""
        assert call.run_id
        entries = [
            entry
            for run, taken in chain(tx, call.run_id)
            for entry in _entries(tx, run.id, 0, call.step + 1 if taken is None else taken)
        ]
        turn = {"run_id": call.run_id, "step": call.step}
        return AtCall(
            entries, _as_they_ended(tx.execute(_RESULTS, turn).all() if with_results else ())
        )

    @writes_in_groups(_if_only_reads)
    def add(
        self,
        tx: Tx,
        position: Position,
        step: int,
        new: NewTurn,
        meets: Meets,
        reader: Owner | None = None,
    ) -> Added | None:
        """Store a turn and open its calls' requests, or complete the run if the turn is final.

        Returns None if another attempt stored the turn first, or the run was stopped. Raises
        `Overdrawn`, and stores nothing, if an allowed call does not fit a budget.

        If every open call is read-only, quick and allowed by policy, this commit also claims the
        calls for `reader`. The activity can then execute them itself, without a commit for each
        claim.
        """
        run, turn, entry = owners.lock_at(tx, position), new.turn, new.entry
        overtaken = turn.final and any(row.id not in new.read for row in runs.unread(tx, run.id))
        turn = turn.but(final=False) if overtaken or new.waiting else turn
        row: JsonObject = {"messages": entry.messages, "secrets": list(entry.secrets)}
        row |= {"feedback": entry.feedback.model_dump_json()} if entry.feedback else {}
        row |= {"compaction": entry.compaction.model_dump_json()} if entry.compaction else {}
        row |= {"run_id": run.id, "step": step, "turn": turn.model_dump_json()}
        if run.goes_on and run.progress == position.progress:  # So nobody has stored this turn.
            tx.insert(turns, **row)
        elif not run.goes_on or not tx.insert_new(turns, **row):
            first = tx.first(_TURN, run_id=run.id, step=step)
            if not first or first.messages != entry.messages:
                # This reply is discarded, but its tokens were spent, so count them.
                runs.charge(tx, run, new.usage)
            return None
        tx.known[Turn, run.id, step] = turn
        runs.count_turn(tx, run, new.usage)
        if new.read:
            read = messages.c.run_id == run.id, messages.c.id.in_(new.read)
            tx.execute(messages.update().where(*read).values(step=step))
        files.mark_read(tx, new.files)
        late_calls.mark(tx, new.waiting, is_late=True)
        late_calls.mark(tx, new.told, is_late=False)
        if entry.compaction:
            tx.emit(timeline.compacted(entry.compaction), run.id)
        if new.said:
            tx.emit(timeline.model_said(step, new.said), run.id)
        if new.said and not (turn.final and new.said == new.output):
            texts.add_said(tx, run.id, new.said)
        if new.fault:
            tx.emit(timeline.answer_refused(new.fault), run.id)
        if overtaken:
            tx.emit(timeline.ANSWER_OVERTAKEN, run.id)
        if turn.final:
            runs.end(tx, run, "completed", None, new.output, result=new.result)
            return Added(run.progress, (), runs.as_outcome(run.id, "completed", new.output, None))
        added = _add_calls(tx, run, step, new, meets)
        still_open = [call for call in added if not isinstance(call.step, Done)]
        subjects = [values.subject(tx, calls.read(tx, call.id).subject) for call in still_open]
        if not (reader and all(map(_is_plain_read, still_open, subjects))):
            return Added(run.progress, added, None)
        position = position.but(progress=run.progress)
        reads = (claims.claim_new(tx, position, call.id, reader, meets) for call in still_open)
        return Added(run.progress, added, None, tuple(reads))


def _is_plain_read(call: OpenCall, subject: Subject) -> bool:
    is_allowed = isinstance(call.step, RunTool) and call.step.approved_by is None
    is_quick = call.seconds <= TURNS_SECONDS / 2  # Leave half of the activity's time for the model.
    return is_allowed and call.read_only and is_quick and not subject.charges


def _add_calls(
    tx: Tx, run: LockedRun, step: int, new: NewTurn, meets: Meets
) -> tuple[OpenCall, ...]:
    planned, rows = new.turn.calls, []
    for position, (subject, outcome) in enumerate(new.subjects):
        call, masked = planned[position], subject.shown
        rows.append(calls.add(tx, call.id, subject, run.id, step, position))
        if call.plan != "question":  # A question reaches the timeline as a request.
            tx.emit(
                timeline.call_assessed(call, masked.tool, subject.verdict, masked.facts_error),
                run.id,
            )
        if outcome:
            calls.close(tx, call.id, outcome)
    subjects = {call.id: new.subjects[n][0] for n, call in enumerate(planned)}
    budgets.reserve(tx, subjects, run.id, tx.clock)
    return tuple(
        steps.open_call(tx, run, CallState(row), call, meets)
        for row, call in zip(rows, planned, strict=True)
    )
