"""A run's conversation, masked, as a list of messages."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from sayso.core.errors import Invalid
from sayso.core.ids import digest, keyed
from sayso.core.limits import MAX_PAGE_BYTES
from sayso.core.masking.masks import Masked, scrub
from sayso.core.people.principals import Principal
from sayso.core.runs.run import Cursor, Page
from sayso.core.runs.transcript import CallMade, Message, input_of
from sayso.core.runs.turns import Turn
from sayso.ledger.access.visibility import Condition, Viewer, sees_request
from sayso.ledger.db import values
from sayso.ledger.db.database import Store, Tx, reads
from sayso.ledger.db.paging import BAD_CURSOR
from sayso.ledger.db.schema import calls, events, messages, requests, runs, turns
from sayso.ledger.runs import files, owners
from sayso.ledger.runs.runs import secrets_of
from sayso.ledger.runs.turns import Feedback, chain, left_unread

P = TypeVar("P")
_RUN = sa.select(runs).where(runs.c.id == sa.bindparam("id"))
Place = tuple[int, ...]
"""A message's position: which run of the conversation, which step, and which message of the step.
"""


class Transcripts(Store):
    @reads
    def page(self, tx: Tx, run_id: str, limit: int, cursor: Cursor) -> Page[Message]:
        """Read a run's conversation, oldest first."""
        owners.refuse_if_erased(tx, run_id)
        found = _from(tx, run_id, _place(cursor))
        return _page(found, limit, lambda place: ".".join(map(str, place)))

    @reads
    def newest_first(
        self,
        tx: Tx,
        run_id: str,
        limit: int,
        cursor: Cursor,
        before_call: str | None = None,
        reader: Viewer = None,
    ) -> Page[Message]:
        """Read a conversation back from a run's end, or from the turn that made one of its calls.

        If `reader` is an end user, the page has only what they may see.
        """
        owners.refuse_if_erased(tx, run_id)
        run = tx.first(_RUN, id=run_id)

        def signed(mark: _Mark) -> str:
            # The signature keeps a cursor from leading to a run that its reader may not see.
            text = " ".join(map(str, mark))
            proof = digest([run.first_id or run_id, before_call, text])
            return f"{text} {keyed(tx.db.digest_key, proof)[:20]}".replace(" ", "~")

        if cursor:
            start = _Mark.of(cursor)
            if signed(start) != cursor:
                raise Invalid(BAD_CURSOR)
        else:
            steps = tx.first(sa.select(sa.func.count()).where(turns.c.run_id == run_id))[0]
            at = sa.select(calls.c.step).filter_by(id=before_call, run_id=run_id)
            start = _Mark(run_id, steps, tx.execute(at).scalar_one() if before_call else steps)
        found = _back_from(tx, start, set(secrets_of(tx, run_id)), run_id)
        if reader and reader.end_user:
            found = _for_end_user(tx, found, reader)
        return _page(found, limit, signed)


class _Mark(NamedTuple):
    """A message's position when reading backwards."""

    run_id: str
    steps: int
    """How many of the run's turns are part of the conversation."""
    step: int
    number: int = 1_000_000

    @classmethod
    def of(cls, cursor: str) -> "_Mark":
        if not (match := re.fullmatch(r"([^~]+)~(\d{1,9})~(\d{1,9})~(\d{1,9})~\w+", cursor)):
            raise Invalid(BAD_CURSOR)
        return cls(match[1], int(match[2]), int(match[3]), int(match[4]))


def _page(
    messages: Iterator[tuple[P, Message]], limit: int, cursor_at: Callable[[P], str]
) -> Page[Message]:
    found: list[Message] = []
    size = 0
    for place, message in messages:
        size += len(message.model_dump_json())
        if len(found) == limit or (found and size > MAX_PAGE_BYTES):
            return Page(items=found, next_cursor=cursor_at(place))
        found.append(message)
    return Page(items=found)


def _back_from(
    tx: Tx, mark: _Mark, secrets: set[str], last_id: str
) -> Iterator[tuple[_Mark, Message]]:
    while True:
        run = tx.first(_RUN, id=mark.run_id)
        for step in range(mark.step, -1, -1):
            said = _of_step(tx, run, step, mark.steps, run.id != last_id, secrets)
            for number, message in reversed(list(enumerate(said))):
                if (step, number) <= (mark.step, mark.number):
                    yield mark._replace(step=step, number=number), message
        if not run.continues:
            return
        mark = _Mark(run.continues, run.inherited_turns, run.inherited_turns)


def _for_end_user(
    tx: Tx, found: Iterator[tuple[P, Message]], reader: Principal
) -> Iterator[tuple[P, Message]]:
    """Keep an end user's own messages, the agent's words, and the calls that asked the end user."""
    for place, message in found:
        if message.calls:
            asked = requests.c.call_id.in_([call.id for call in message.calls])
            query = sa.select(requests.c.call_id).where(asked, sees_request(reader))
            theirs = set(tx.execute(query).scalars())
            message = message.but(calls=tuple(c for c in message.calls if c.id in theirs))
        is_said = message.role == "assistant" and (message.text or message.calls)
        if is_said or (message.role == "user" and message.by == reader.name):
            yield place, message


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
            for number, message in enumerate(_of_step(tx, run, step, steps, followed, secrets)):
                if (place := (index, step, number)) >= first:
                    yield place, message


def _of_step(
    tx: Tx, run: Any, step: int, steps: int, followed: bool, secrets: set[str]
) -> list[Message]:
    said = _sent(tx, run, step, taken=step < steps, read=followed or step < steps)
    said += _taken(tx, run.id, step, secrets) if step < steps else []
    return [message.but(text=scrub(message.text, secrets)) for message in said]


def _sent(tx: Tx, run: Any, step: int, *, taken: bool, read: bool) -> list[Message]:
    """Return what people sent before a step: their messages and, at step 0, the run's input."""
    task = input_of(run).but(read=read)
    query = sa.select(messages).filter_by(run_id=run.id, step=step).order_by(messages.c.position)
    rows = tx.execute(query).all() if taken else left_unread(tx, run.id, step)
    later = [task.but(text=row.text, id=row.id, by=row.sender) for row in rows]
    attached = files.of_run(tx, run.id) if run.files and (later or not step) else {}
    later = [each.but(files=tuple(attached.get(each.id, ()))) for each in later]
    return later if step else [task.but(files=tuple(attached.get(None, ()))), *later]


def sent(tx: Tx, run_id: str, *conditions: Condition) -> list[Message]:
    """List some of the messages that were sent to a run, masked and oldest first."""
    query = sa.select(messages).where(messages.c.run_id == run_id, *conditions)
    if not (rows := tx.execute(query.order_by(messages.c.position)).all()):
        return []
    secrets, attached = secrets_of(tx, run_id), files.of_run(tx, run_id)
    return [
        Message(
            role="user",
            text=scrub(row.text, secrets),
            run_id=run_id,
            id=row.id,
            by=row.sender,
            read=row.step is not None,
            files=tuple(attached.get(row.id, ())),
        )
        for row in rows
    ]


def words_of(stored: str) -> str:
    """Return the text of a stored turn's reply, unmasked.

    This reads Pydantic AI's JSON by hand, since the API seldom needs that library.
    """
    words, follows_text = "", False
    for part in json.loads(stored)[-1]["parts"]:
        if part["part_kind"] == "text":
            words += part["content"] if follows_text or not words else f"\n\n{part['content']}"
        follows_text = part["part_kind"] == "text"
    return words


def _taken(tx: Tx, run_id: str, step: int, secrets: set[str]) -> list[Message]:
    """Return the model's reply at a step, followed by its calls' results and any feedback."""
    turn = tx.first(sa.select(turns).filter_by(run_id=run_id, step=step))
    query = sa.select(calls).filter_by(run_id=run_id, step=step).order_by(calls.c.position)
    rows = tx.execute(query).all()
    made = tuple(
        CallMade.model_validate({**dict(values.subject(tx, row.proposed).shown), "id": row.id})
        for row in rows
    )
    words = words_of(turn.messages)
    text = scrub(words, secrets)
    feedback = Feedback.model_validate_json(turn.feedback) if turn.feedback else None
    # For a typed answer, use the text stored with the turn. That text was masked field by field,
    # whereas `scrub` sees only flat text.
    if (feedback or not words) and not made:
        text = Turn.model_validate_json(turn.turn).said
    said = Message(role="assistant", text=text, run_id=run_id, step=step, calls=made)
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
