"""The conversation: one immutable entry for each model turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from sayso.core import timeline
from sayso.core.endings import Ending
from sayso.core.masking import Masked
from sayso.core.messages import RunInput, Turn
from sayso.core.subjects import Subject
from sayso.ledger import calls, runs, values
from sayso.ledger.database import Store, Tx, reads, writes
from sayso.ledger.schema import calls as calls_table
from sayso.ledger.schema import runs as runs_table
from sayso.ledger.schema import turns

_RUN_ID = sa.bindparam("run_id", type_=turns.c.run_id.type)
_STEP = sa.bindparam("step", type_=sa.Integer)
_RUN = sa.select(runs_table.c.status, runs_table.c.started_by).where(runs_table.c.id == _RUN_ID)
_FROM_STEP = (
    sa.select(turns).where(turns.c.run_id == _RUN_ID, turns.c.step >= _STEP).order_by(turns.c.step)
)
_TURN = sa.select(turns.c.turn).where(turns.c.run_id == _RUN_ID, turns.c.step == _STEP)
_RESULTS = (
    sa.select(calls_table.c.observation, calls_table.c.proposed, calls_table.c.subject)
    .where(calls_table.c.run_id == _RUN_ID, calls_table.c.step == _STEP)
    .order_by(calls_table.c.position)
)


Observation = str | list[Any] | None
"""Text, or a list of the text and then its files. None if the call has not ended."""


@dataclass(frozen=True)
class Entry:
    messages: str
    secrets: Sequence[str]


@dataclass(frozen=True)
class Progress:
    """What the ledger holds of a run as it comes to a step."""

    started_by: str | None
    cut_short: bool
    """It failed or was cancelled."""
    stored: Turn | None
    """This step's turn, if it has been taken already."""
    entries: list[Entry]
    results: list[Observation]
    """What the model is told of each call in the step before."""
    edited_secrets: list[str]
    """Those of that step's edited calls, which no entry has yet."""


class Turns(Store):
    @reads
    def progress(self, tx: Tx, run_id: str, step: int, known: int) -> Progress | None:
        """Read what a step needs. `known` is how many entries the caller has already."""
        run = tx.first(_RUN, run_id=run_id)
        if run is None:
            return None
        rows = tx.execute(_FROM_STEP, {"run_id": run_id, "step": min(known, step)}).all()
        stored = [Turn.model_validate_json(row.turn) for row in rows if row.step == step]
        before = tx.execute(_RESULTS, {"run_id": run_id, "step": step - 1}).all() if step else []
        edited = [values.subject(tx, row.subject) for row in before if row.subject != row.proposed]
        return Progress(
            started_by=run.started_by,
            cut_short=run.status in ("failed", "cancelled"),
            stored=stored[0] if stored else None,
            entries=[Entry(row.messages, row.secrets) for row in rows if row.step < step],
            results=[row.observation for row in before],
            edited_secrets=[secret for subject in edited for secret in subject.secrets],
        )

    @writes
    def add(
        self,
        tx: Tx,
        run_id: str,
        step: int,
        start: RunInput | None,
        entry: Entry,
        said: Masked,
        turn: Turn,
        subjects: Sequence[tuple[Subject, Ending | None]],
    ) -> Turn | None:
        """Store a turn with its calls, and complete the run if it is the last.

        If another attempt got there first, its turn stands. None if the run was cut short.
        """
        if start:
            runs.ensure(tx, run_id, start)
        row = {"messages": entry.messages, "secrets": list(entry.secrets)}
        if not runs.is_open(tx, run_id) or not tx.insert_new(
            turns, run_id=run_id, step=step, turn=turn.model_dump_json(), **row
        ):
            first = tx.first(_TURN, run_id=run_id, step=step)
            return Turn.model_validate_json(first.turn) if first else None
        if said:
            tx.emit(timeline.model_said(step, said), run_id)
        for position, (subject, ending) in enumerate(subjects):
            call = turn.calls[position]
            calls.add(tx, call.id, subject, run_id, step, position)
            if call.plan != "question":  # A question reaches the timeline as a request.
                tx.emit(timeline.call_assessed(call, subject.verdict), run_id)
            if ending:
                calls.close(tx, call.id, ending)
        if turn.final:
            runs.end(tx, run_id, "completed", None, said)
        return turn
