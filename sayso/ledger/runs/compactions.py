"""Reading a conversation backwards, so that a worker need not read the turns in its summary."""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from sayso.core.runs.compaction import Compaction, PastCall
from sayso.ledger.db import values
from sayso.ledger.db.database import Tx
from sayso.ledger.db.schema import calls, runs, turns

_RUN_ID = sa.bindparam("run_id", type_=runs.c.id.type)
_TAKEN, _MOST = (sa.bindparam(name, type_=sa.Integer) for name in ("taken", "most"))
_IS_COMPACTED = turns.c.compaction.is_not(None)
_LAST_OF_RUN = (
    sa.select(turns.c.step, turns.c.compaction)
    .where(turns.c.run_id == _RUN_ID, turns.c.step < _TAKEN, _IS_COMPACTED)
    .order_by(turns.c.step.desc())
    .limit(1)
)
# A model that forgets one of these outcomes may repeat the call, so they are listed first.
_RANKS = {"open": 0, "unknown": 1, "rejected": 2, "denied": 3, "answered": 3}
_EFFECTS, _OTHERS = 4, 5
_EXPLAINED = ("unknown", "rejected", "denied", "answered")

# The run `run_id`, and then the runs before it. The first `taken` turns of each are in the
# conversation, and `later` of the conversation's turns follow them.
_START = (
    sa.select(
        *runs.c["id", "continues", "inherited_turns"],
        sa.cast(_TAKEN, sa.Integer).label("taken"),
        sa.cast(sa.literal_column("0"), sa.Integer).label("later"),
    )
    .where(runs.c.id == _RUN_ID)
    .cte("earlier", recursive=True)
)


def _runs_while(goes_on: sa.ColumnElement[bool]) -> sa.CTE:
    last = _START.c
    before = sa.select(
        *runs.c["id", "continues", "inherited_turns"], last.inherited_turns, last.later + last.taken
    )
    return _START.union_all(before.where(runs.c.id == last.continues, goes_on))


def _is_in(table: sa.Table, earlier: sa.CTE) -> sa.ColumnElement[bool]:
    return sa.and_(table.c.run_id == earlier.c.id, table.c.step < earlier.c.taken)


def _age(table: sa.Table, earlier: sa.CTE) -> sa.ColumnElement[int]:
    """Count turns back from the conversation's end. The last turn has the age 1."""
    return earlier.c.later + earlier.c.taken - table.c.step


_UNCOMPACTED = _runs_while(~sa.exists().where(_is_in(turns, _START), _IS_COMPACTED))
_LAST = (
    sa.select(_age(turns, _UNCOMPACTED).label("age"), turns.c.compaction)
    .where(_is_in(turns, _UNCOMPACTED), _IS_COMPACTED)
    .order_by("age")
    .limit(1)
)
_RECENT = _runs_while(_START.c.later + _START.c.taken < _MOST)
_RECENT_TURNS = (
    sa.select(turns)
    .where(_is_in(turns, _RECENT), _age(turns, _RECENT) <= _MOST)
    .order_by(_age(turns, _RECENT).desc())
)
_ALL = _runs_while(sa.true())
_EVERY_TURN = 2**31 - 1


def first_needed(tx: Tx, run_id: str, taken: int) -> int | None:
    """Return the step of the first turn that no summary covers, if that is this run's own turn."""
    last = tx.first(_LAST_OF_RUN, run_id=run_id, taken=taken)
    first: int = last.step - Compaction.model_validate_json(last.compaction).turns if last else -1
    return first if first >= 0 else None


def needed_turns(tx: Tx, run_id: str, taken: int) -> Sequence[Any]:
    """Return the rows of a conversation's turns that no summary covers, oldest first.

    The conversation is a run's first `taken` turns, after those that the run inherited.
    """
    end = {"run_id": run_id, "taken": taken}
    last = tx.execute(_LAST, end).first()
    most = last.age + Compaction.model_validate_json(last.compaction).turns if last else _EVERY_TURN
    return tx.execute(_RECENT_TURNS, {**end, "most": most}).all()


def past_calls(
    tx: Tx, run_id: str, taken: int, shown: int, reads: Collection[str], most: int
) -> tuple[list[PastCall], dict[str, int]]:
    """List a conversation's `most` weightiest calls, and count all of its calls by status.

    Calls of the last `shown` turns are left out unless they are open. `reads` names the read-only
    tools, whose results weigh least. Among calls of equal weight, the newest come first.
    """
    age, status = _age(calls, _ALL), calls.c.status
    where = _is_in(calls, _ALL), sa.or_(age > shown, status == "open")
    had_effect = sa.and_(status.in_(("succeeded", "failed")), calls.c.tool.not_in(reads))
    ranks = ((status == name, rank) for name, rank in _RANKS.items())
    rank = sa.case(*ranks, (had_effect, _EFFECTS), else_=_OTHERS)
    told = sa.case((status.in_(_EXPLAINED), calls.c.observation))
    query = sa.select(calls.c.subject, status, told).where(*where)
    end = {"run_id": run_id, "taken": taken}
    rows = tx.execute(query.order_by(rank, age, calls.c.position.desc()).limit(most), end).all()
    counting = sa.select(status, sa.func.count()).where(*where).group_by(status)
    totals = {row[0]: row[1] for row in tx.execute(counting, end)}
    listed = [
        PastCall(values.subject(tx, ref).summary, how, text[0] if isinstance(text, list) else text)
        for ref, how, text in rows
    ]
    return listed, totals
