"""A run's conversation, masked, as a list of messages."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from sayso.core.errors import Invalid
from sayso.core.limits import MAX_PAGE_BYTES
from sayso.core.masking.masks import Masked, scrub
from sayso.core.runs.run import Cursor, Page
from sayso.core.runs.transcript import CallMade, Message
from sayso.core.runs.turns import Turn
from sayso.ledger.db import values
from sayso.ledger.db.database import Store, Tx, reads
from sayso.ledger.db.paging import BAD_CURSOR
from sayso.ledger.db.schema import calls, events, messages, turns
from sayso.ledger.runs import owners
from sayso.ledger.runs.runs import secrets_of
from sayso.ledger.runs.turns import Feedback, chain, left_unread

Place = tuple[int, ...]
"""A message's position: which run of the conversation, which step, and which message of the step.
"""


class Transcripts(Store):
    @reads
    def page(self, tx: Tx, run_id: str, limit: int, cursor: Cursor) -> Page[Message]:
        owners.refuse_if_erased(tx, run_id)
        found: list[Message] = []
        size = 0
        for place, message in _from(tx, run_id, _place(cursor)):
            size += len(message.model_dump_json())
            if len(found) == limit or (found and size > MAX_PAGE_BYTES):
                return Page(items=found, next_cursor=".".join(map(str, place)))
            found.append(message)
        return Page(items=found)


def _place(cursor: Cursor) -> Place:
    parts = (cursor or "0.0.0").split(".")
    if len(parts) != 3 or not all(p.isascii() and p.isdigit() and len(p) < 9 for p in parts):
        raise Invalid(BAD_CURSOR)
    return tuple(map(int, parts))


def _from(tx: Tx, run_id: str, first: Place) -> Iterator[tuple[Place, Message]]:
    secrets = set(secrets_of(tx, run_id))
    own = tx.first(sa.select(sa.func.count()).where(turns.c.run_id == run_id))[0]
    linked = [(run, own if steps is None else steps) for run, steps in chain(tx, run_id)]
    for index, (run, steps) in list(enumerate(linked))[first[0] :]:
        # An extra step after the last turn holds the messages that this run left unread. They count
        # as read once a follow-up has taken a turn.
        followed = any(later for _, later in linked[index + 1 :])
        for step in range(first[1] if index == first[0] else 0, steps + 1):
            said = _sent(tx, run, step, taken=step < steps, read=followed or step < steps)
            said += _taken(tx, run.id, step, secrets) if step < steps else []
            for number, message in enumerate(said):
                if (place := (index, step, number)) >= first:
                    yield place, message.but(text=scrub(message.text, secrets))


def _sent(tx: Tx, run: Any, step: int, *, taken: bool, read: bool) -> list[Message]:
    """Return what people sent before a step: their messages and, at step 0, the run's input."""
    task = Message(role="user", text=run.input, run_id=run.id, by=run.started_by, read=read)
    query = sa.select(messages).filter_by(run_id=run.id, step=step).order_by(messages.c.position)
    rows = tx.execute(query).all() if taken else left_unread(tx, run.id, step)
    later = [task.but(text=row.text, id=row.id, by=row.sender) for row in rows]
    return later if step else [task, *later]


def _taken(tx: Tx, run_id: str, step: int, secrets: set[str]) -> list[Message]:
    """Return the model's reply at a step, followed by its calls' results and any feedback."""
    turn = tx.first(sa.select(turns).filter_by(run_id=run_id, step=step))
    query = sa.select(calls).filter_by(run_id=run_id, step=step).order_by(calls.c.position)
    rows = tx.execute(query).all()
    made = tuple(
        CallMade.model_validate({**dict(values.subject(tx, row.proposed).shown), "id": row.id})
        for row in rows
    )
    # This reads Pydantic AI's JSON by hand, since the API does not import that library.
    parts = json.loads(turn.messages)[-1]["parts"]
    words = "\n\n".join(part["content"] for part in parts if part["part_kind"] == "text")
    text = scrub(words, secrets)
    feedback = Feedback.model_validate_json(turn.feedback) if turn.feedback else None
    # For a typed answer, use the text stored with the turn. That text was masked field by field,
    # whereas `scrub` sees only flat text.
    if (feedback or not words) and not made:
        text = Turn.model_validate_json(turn.turn).said
    said = Message(role="assistant", text=text, run_id=run_id, calls=made)
    told = said.but(role="tool", calls=())
    results = _results(tx, run_id, [row for row in rows if row.ended_at])
    found = [said, *(told.but(text=result, id=id) for id, result in results.items())]
    return (
        [*found, told.but(text=scrub(feedback.text, ()))]
        if feedback and feedback.is_fault
        else found
    )


def _results(tx: Tx, run_id: str, ended: Sequence[Any]) -> dict[str, Masked]:
    """Read masked results from the timeline. The model's own copy of a result is not masked."""
    same_time = events.c.at.in_({row.ended_at for row in ended})
    query = sa.select(events.c.data).where(events.c.run_id == run_id, same_time)
    found = tx.execute(query.order_by(events.c.id)).scalars()
    masked = {data["call_id"]: data["result"] for data in found if "result" in data}
    return {r.id: r.observation if r.status == "answered" else masked.get(r.id, "") for r in ended}
