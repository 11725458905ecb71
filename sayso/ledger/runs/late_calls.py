"""Late calls: those that still waited when a later turn was taken, to answer someone.

That turn tells the model that the call still waits. The call stays late until another turn has
given the model its outcome, and the run cannot complete before then.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from sayso.core.calls import outcomes
from sayso.core.masking.masks import Masked
from sayso.core.runs import timeline
from sayso.ledger.access.visibility import ASKS_END_USER, ASKS_ONLY_END_USER, Condition
from sayso.ledger.db import values
from sayso.ledger.db.database import Store, Tx, writes
from sayso.ledger.db.schema import calls, messages, requests, runs, turns
from sayso.ledger.runs import owners

_OF_RUN = calls.c.run_id == runs.c.id
_LATE = (
    sa.select(*calls.c["id", "tool", "status", "observation", "subject", "proposed"])
    .where(calls.c.run_id == sa.bindparam("id"), calls.c.is_late)
    .order_by(calls.c.step, calls.c.position)
)
_LAST_STEP = sa.select(sa.func.max(turns.c.step)).where(turns.c.run_id == runs.c.id)
_OF_LAST_TURN = _OF_RUN & (calls.c.step == _LAST_STEP.correlate(runs).scalar_subquery())
_IS_OPEN = calls.c.status == "open"
_WANTS_ANSWER = messages.c.run_id == runs.c.id, messages.c.wants_answer, messages.c.step.is_(None)
_ITS_REQUEST = sa.exists().where(requests.c.call_id == calls.c.id)
_IS_UNDECIDED = _ITS_REQUEST.where(requests.c.status.in_(("pending", "approved")))


def _end_user_has_settled(*conditions: Condition) -> Condition:
    """Match a run whose last turn asked its end user something, and now asks them nothing."""
    theirs = sa.exists().where(_OF_LAST_TURN, _ITS_REQUEST.where(ASKS_END_USER), *conditions)
    is_pending = requests.c.run_id == runs.c.id, requests.c.status == "pending"
    is_listening = runs.c.end_user.is_not(None) & runs.c.parent_id.is_(None)
    return is_listening & theirs & ~sa.exists().where(*is_pending, ASKS_ONLY_END_USER)


_HAS_OUTCOME = sa.select(_end_user_has_settled(~_IS_OPEN)).where(runs.c.id == sa.bindparam("id"))
OWES_A_TURN = sa.or_(
    sa.exists().where(*_WANTS_ANSWER),
    sa.and_(
        runs.c.retrying.is_(None),
        sa.or_(
            sa.exists().where(_OF_RUN, calls.c.is_late, ~_IS_OPEN),
            _end_user_has_settled(~_IS_OPEN | ~_IS_UNDECIDED),
            sa.exists().where(_OF_LAST_TURN) & ~sa.exists().where(_OF_LAST_TURN, _IS_OPEN),
        ),
    ),
)
"""Whether a run that waits for people will say more before they decide."""


@dataclass(frozen=True)
class LateCall:
    id: str
    tool: str | None
    news: str | None
    """What to tell the model of its end, or None while it is open."""
    observation: Any
    secrets: tuple[str, ...]
    """Those that an edit has brought in."""


def of_run(tx: Tx, run_id: str) -> list[LateCall]:
    found = []
    for row in tx.execute(_LATE, {"id": run_id}).all():
        news, secrets = None, tuple[str, ...]()
        if row.status != "open":
            text = row.observation[0] if isinstance(row.observation, list) else row.observation
            news = outcomes.late_news(values.subject(tx, row.proposed).summary, text or "")
            secrets = values.subject(tx, row.subject).secrets if row.subject != row.proposed else ()
        found.append(LateCall(row.id, row.tool, news, row.observation, secrets))
    return found


def has_outcome_for_end_user(tx: Tx, run_id: str) -> bool:
    """Tell whether a call that the end user decided has ended, so that they await a word."""
    return bool(tx.execute(_HAS_OUTCOME, {"id": run_id}).scalar())


def mark(tx: Tx, ids: Collection[str], *, is_late: bool) -> None:
    for id in ids:
        tx.update(calls, id, is_late=is_late or None)


class LateCalls(Store):
    @writes
    def leave_unanswered(self, tx: Tx, run_id: str, cause: Masked) -> None:
        """Give up on a turn while calls wait. Failing the run would cancel their requests."""
        if owners.run_of(tx, run_id).goes_on:
            entry = timeline.model_gave_no_answer(cause)
            unread = messages.c.run_id == run_id, messages.c.wants_answer, messages.c.step.is_(None)
            tx.execute(messages.update().where(*unread).values(wants_answer=False))
            tx.update(runs, run_id, retrying=entry.summary)
            tx.emit(entry, run_id)
