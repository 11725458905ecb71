"""Late calls: those that still waited when a later turn was taken, to answer a message.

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
from sayso.ledger.db import values
from sayso.ledger.db.database import Store, Tx, writes
from sayso.ledger.db.schema import calls, messages, runs, turns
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
OWES_A_TURN = sa.or_(
    sa.exists().where(*_WANTS_ANSWER),
    sa.and_(
        runs.c.retrying.is_(None),
        sa.or_(
            sa.exists().where(_OF_RUN, calls.c.is_late, ~_IS_OPEN),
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
