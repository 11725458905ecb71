"""What the reviewer of a request may read of its conversation."""

from collections.abc import Sequence

import sqlalchemy as sa

from sayso.core.people.principals import Principal
from sayso.core.runs.transcript import Message
from sayso.ledger.access.visibility import ASKS_ONLY_END_USER, owns_run, sees_request, sees_run
from sayso.ledger.db.database import Store, Tx, reads
from sayso.ledger.db.schema import calls, requests, runs
from sayso.ledger.db.schema import messages as messages_table
from sayso.ledger.runs import transcripts

# A call with no request has one of these statuses only if policy allowed it. A denied or invalid
# call is withheld, because it may have been another team's to review.
_HAS_RUN = ("succeeded", "failed", "unknown")


class Evidence(Store):
    @reads
    def calls_above(self, tx: Tx, run_id: str, viewer: Principal) -> list[tuple[str, str]]:
        """List the run and the call that gave a sub-agent its task, and so on upwards.

        The list stops before the first run that the viewer may not open.
        """
        found = []
        parent = sa.select(runs.c.parent_id, runs.c.parent_call_id)
        while (row := tx.first(parent.where(runs.c.id == run_id))).parent_id:
            run_id = row.parent_id
            if not tx.first(sa.select(runs.c.id).where(runs.c.id == run_id, sees_run(viewer))):
                break
            found.append((run_id, row.parent_call_id))
        return found

    @reads
    def sent_since(self, tx: Tx, run_id: str, call_id: str) -> list[Message]:
        """List a run's messages that its model had not read when it made a call, oldest first."""
        step = sa.select(calls.c.step).where(calls.c.id == call_id).scalar_subquery()
        is_later = messages_table.c.step.is_(None) | (messages_table.c.step > step)
        return transcripts.sent(tx, run_id, is_later)

    @reads
    def readable(
        self, tx: Tx, messages: Sequence[Message], call_id: str, viewer: Principal
    ) -> list[Message]:
        """Filter messages that led to a call, as `visible_events` filters a timeline.

        People's messages and the agent's words stay, and so does a call that only the end user was
        asked about. Another team's call goes, with its result. So do the results of the call's own
        turn, which came after it.
        """
        ids = {call.id for each in messages for call in each.calls}
        ids |= {each.id for each in messages if each.role == "tool" and each.id}
        its_request = sa.exists().where(requests.c.call_id == calls.c.id)
        may_read = sa.or_(
            sa.exists().where(runs.c.id == calls.c.run_id, owns_run(viewer)),
            its_request.where(sees_request(viewer)),
            its_request & ~its_request.where(~ASKS_ONLY_END_USER),
            ~its_request & calls.c.status.in_(_HAS_RUN),
        )
        turn_of = sa.select(calls.c.id, calls.c.run_id, calls.c.step)
        last = tx.first(turn_of.where(calls.c.id == call_id))
        rows = tx.execute(turn_of.where(calls.c.id.in_(ids), may_read)).all()
        made = {row.id for row in rows}
        earlier = {row.id for row in rows if row[1:] != last[1:]}
        kept = (
            each.but(calls=tuple(call for call in each.calls if call.id in made))
            for each in messages
            if each.role != "tool" or each.id in earlier
        )
        return [each for each in kept if each.text or each.calls]
