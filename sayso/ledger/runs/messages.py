"""Messages that people send to a run while it works.

Messages and the run's output are both stored under the run's lock. So a message either arrives
first, and the run takes another turn instead of ending, or finds the run ended and is refused.
"""

import sqlalchemy as sa

from sayso.core.errors import Conflict
from sayso.core.limits import MAX_UNREAD_MESSAGES
from sayso.core.masking.masks import scrub
from sayso.core.runs import timeline
from sayso.core.runs.transcript import Message
from sayso.ledger.db import schema
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.schema import messages
from sayso.ledger.runs import lineage, owners, runs, texts


class Messages(Store):
    @reads
    def has(self, tx: Tx, run_id: str, id: str, by: str, text: str) -> bool:
        row = tx.first(sa.select(messages).filter_by(run_id=run_id, id=id))
        return row is not None and (row.sender, row.text) == (by, text)

    @reads
    def is_read(self, tx: Tx, run_id: str, id: str, by: str) -> bool | None:
        """Tell whether a turn has read a message, or return None if `by` sent no such message."""
        row = tx.first(sa.select(messages.c.step).filter_by(run_id=run_id, id=id, sender=by))
        return None if row is None else row.step is not None

    @writes
    def add(self, tx: Tx, run_id: str, id: str, by: str, text: str) -> tuple[Message, bool]:
        """Store a message, and tell whether it is new. Raises `Conflict` if no turn can read it."""
        run, ours = owners.run_of(tx, run_id), messages.c.run_id == run_id
        is_open = run.status == "running"
        if not is_open:
            owners.refuse_if_erased(tx, run_id)
        masked = scrub(text, runs.secrets_of(tx, run_id))
        message = Message(role="user", text=masked, run_id=run_id, id=id, by=by, read=False)
        if earlier := tx.first(sa.select(messages).where(ours, messages.c.id == id)):
            if (earlier.sender, earlier.text) != (by, text):
                raise Conflict(f"The id {id!r} belongs to another message.", code="id_taken")
            return message.but(read=earlier.step is not None), False
        if not is_open and (above := lineage.above(tx, run_id)):
            over = f"This sub-agent's run has ended. It worked for the run {above[-1].id}."
            raise Conflict(over, code="ended", top_run_id=above[-1].id)
        if not is_open:
            raise Conflict("This run has ended. Start a follow-up instead.", code="ended")
        if run.stopping:
            raise Conflict("This run is being cancelled.", code="cancelling")
        if len(runs.unread(tx, run_id)) >= MAX_UNREAD_MESSAGES:
            full = f"The agent has {MAX_UNREAD_MESSAGES} messages to read, which is the limit."
            raise Conflict(full, code="full")
        position = tx.execute(sa.select(sa.func.count()).where(ours)).scalar()
        tx.insert_new(messages, run_id=run_id, id=id, position=position, sender=by, text=text)
        if by not in (run.started_by, *(run.instructed_by or ())):
            tx.update(schema.runs, run_id, instructed_by=[*(run.instructed_by or ()), by])
        texts.add_message(tx, run_id, by, masked)
        tx.emit(timeline.message_sent(id, by, masked), run_id)
        return message, True
