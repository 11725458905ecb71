"""Messages that people send to a run while it works.

Messages and the run's output are both stored under the run's lock. So a message either arrives
first, and the run takes another turn instead of ending, or finds the run ended and is refused.
"""

from collections.abc import Sequence

import sqlalchemy as sa

from sayso.core.errors import Conflict
from sayso.core.limits import MAX_UNREAD_MESSAGES
from sayso.core.masking.masks import scrub
from sayso.core.people.end_users import is_reserved
from sayso.core.runs import timeline
from sayso.core.runs.transcript import Message
from sayso.core.wire import outbox
from sayso.core.wire.names import NEW_MESSAGE
from sayso.ledger.db import schema
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.schema import message_ids, messages
from sayso.ledger.runs import files, lineage, owners, runs, texts
from sayso.ledger.runs.owners import LockedRun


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

    @reads
    def run_of(self, tx: Tx, first_id: str, id: str) -> str | None:
        """Find the run that a conversation's message has started or steered."""
        sent = sa.select(message_ids.c.run_id).filter_by(first_id=first_id, id=id)
        return tx.execute(sent).scalar()

    @writes
    def add(
        self,
        tx: Tx,
        run_id: str,
        id: str,
        by: str,
        text: str,
        file_ids: Sequence[str] = (),
        *,
        wants_answer: bool | None = None,
    ) -> tuple[Message, bool]:
        """Store a message, and tell whether it is new. Raises `Conflict` if no turn can read it.

        `wants_answer` is set for a conversation's message, whose id is unique in the conversation.
        If it is True, the run takes a turn even while its calls wait for people.
        """
        run, ours = owners.run_of(tx, run_id), messages.c.run_id == run_id
        if run.status != "running":
            owners.refuse_if_erased(tx, run_id)
        masked = scrub(text, runs.secrets_of(tx, run_id))
        message = Message(role="user", text=masked, run_id=run_id, id=id, by=by, read=False)
        if earlier := tx.first(sa.select(messages).where(ours, messages.c.id == id)):
            had = tuple(files.of_run(tx, run_id).get(id, ()))
            if (earlier.sender, earlier.text, [f.id for f in had]) != (by, text, [*file_ids]):
                raise Conflict(f"The id {id!r} belongs to another message.", code="id_taken")
            return message.but(read=earlier.step is not None, files=had), False
        _require_room(tx, run)
        sent = {"first_id": run.first_id or run_id, "id": id, "run_id": run_id}
        if wants_answer is not None and not tx.insert_new(message_ids, **sent):
            raise Conflict(f"The message {id!r} has just been sent.", code="continued")
        position = tx.execute(sa.select(sa.func.count()).where(ours)).scalar()
        row = {"position": position, "sender": by, "text": text, "wants_answer": wants_answer}
        tx.insert(messages, run_id=run_id, id=id, **row)
        attached = files.attach(tx, file_ids, run_id, id)
        if not is_reserved(by) and by not in (run.started_by, *(run.instructed_by or ())):
            tx.update(schema.runs, run_id, instructed_by=[*(run.instructed_by or ()), by])
        texts.add_message(tx, run_id, by, masked)
        tx.emit(timeline.message_sent(id, by, masked, len(attached)), run_id)
        if wants_answer:
            tx.send(outbox.wake(run_id, NEW_MESSAGE))
        return message.but(files=tuple(attached)), True


def _require_room(tx: Tx, run: LockedRun) -> None:
    if run.status != "running" and (above := lineage.above(tx, run.id)):
        over = f"This sub-agent's run has ended. It worked for the run {above[-1].id}."
        raise Conflict(over, code="ended", top_run_id=above[-1].id)
    if run.status != "running":
        raise Conflict("This run has ended. Start a follow-up instead.", code="ended")
    if run.stopping:
        raise Conflict("This run is being cancelled.", code="cancelling")
    if len(runs.unread(tx, run.id)) >= MAX_UNREAD_MESSAGES:
        full = f"The agent has {MAX_UNREAD_MESSAGES} messages to read, which is the limit."
        raise Conflict(full, code="full")
