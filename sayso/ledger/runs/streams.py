"""Reading what a run's stream has yet to send of the ledger: its events, and their requests."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from sayso.core import ids
from sayso.core.limits import EVENT_CHARS
from sayso.core.masking.masks import scrub
from sayso.core.people.principals import Principal
from sayso.core.runs.run import Event, Run
from sayso.core.runs.stream import RequestEvent
from sayso.core.runs.transcript import Message, input_of
from sayso.ledger.access.visibility import sees_request, sees_run
from sayso.ledger.db.database import Store, Tx, reads
from sayso.ledger.db.schema import events, requests, runs, turns
from sayso.ledger.requests import views as request_views
from sayso.ledger.runs import files, lineage, views
from sayso.ledger.runs.late_calls import OWES_A_TURN
from sayso.ledger.runs.runs import secrets_of
from sayso.ledger.runs.transcripts import sent, words_of

_AT_ONCE = 200
_ID = sa.bindparam("id", type_=runs.c.id.type)
_TAKEN = sa.select(sa.func.count()).where(turns.c.run_id == runs.c.id).label("taken")
_LATEST = sa.select(sa.func.max(events.c.id)).where(events.c.run_id == _ID)
_EVENTS = (
    sa.select(events)
    .where(events.c.run_id == _ID, events.c.id > sa.bindparam("after"))
    .order_by(events.c.id)
    .limit(_AT_ONCE)
)


@dataclass(frozen=True)
class Asked:
    """A request of the run or of a sub-agent, as one reader sees it."""

    id: str
    call_id: str
    run_id: str
    event: RequestEvent


@dataclass(frozen=True)
class Batch:
    """Events of a run. `run` and `taken` were read first, so they are no newer."""

    run: Run
    taken: int
    """How many turns the run has stored."""
    is_quiet: bool
    """Whether the run waits for people, and has nothing more to say until they decide."""
    events: Sequence[Event]
    asked: Sequence[Asked]
    has_more: bool


@functools.lru_cache(1024)
def _run_for(viewer: Principal) -> sa.Executable:
    seen = runs.c.id == _ID, sees_run(viewer)
    more = _TAKEN, OWES_A_TURN.label("owes_a_turn"), _LATEST.scalar_subquery().label("latest")
    return views.VIEW.add_columns(*more).where(*seen)


@functools.lru_cache(1024)
def _requests_for(viewer: Principal) -> sa.Executable:
    keys: sa.BindParameter[str] = sa.bindparam("keys", expanding=True)
    named = sa.or_(*(column.in_(keys) for column in requests.c["id", "call_id", "run_id"]))
    return (
        request_views.VIEW.add_columns(sees_request(viewer).label("is_seen"))
        .where(lineage.within(requests.c.run_id, _ID), named)
        .order_by(requests.c.created_at, request_views.its_call.c.position)
    )


def keys_of(event: Event) -> set[str]:
    """Return the ids of the request, call or sub-agent's run whose requests an event may change."""
    keys = event.request_id, event.data.get("call_id"), event.data.get("sub_run_id")
    return set(filter(None, keys))


class Streams(Store):
    @reads
    def read(
        self, tx: Tx, run_id: str, viewer: Principal, after: int, watched: Collection[str]
    ) -> Batch | None:
        """Read the events after the id `after`, or return None if the viewer may not see the run.

        The requests in `watched` are read again too, since not all of their changes have an event.
        """
        if (row := tx.first(_run_for(viewer), id=run_id)) is None:
            return None
        run, rows = views.view(row), tx.execute(_EVENTS, {"id": run_id, "after": after}).all()
        found = [_with_all_words(tx, run, Event.model_validate(each._mapping)) for each in rows]
        keys = set(watched).union(*map(keys_of, found))
        asked = tx.execute(_requests_for(viewer), {"id": run_id, "keys": [*keys]}) if keys else ()
        seen = [_asked(tx, each, viewer) for each in asked]
        is_quiet = run.status == "waiting" and not row.owes_a_turn
        # A call that ended during these reads may have made a turn due.
        is_quiet = is_quiet and tx.execute(_LATEST, {"id": run_id}).scalar() == row.latest
        return Batch(run, row.taken, is_quiet, found, seen, len(rows) == _AT_ONCE)

    @reads
    def messages_of(self, tx: Tx, run: Run) -> list[Message]:
        """List what people have said to a run, masked: its input, and then its messages."""
        task, attached = input_of(run), files.of_run(tx, run.id) if run.files else {}
        first = task.but(id=task.id or run.id, files=tuple(attached.get(None, ())))
        return [first, *sent(tx, run.id)]


def _asked(tx: Tx, row: Any, viewer: Principal) -> Asked:
    request = request_views.view(row, viewer) if row.is_seen else None
    id = row.id if request else ids.derive("hidden", ids.keyed(tx.db.digest_key, row.id))
    event = RequestEvent(id=id, pending=row.status == "pending", request=request)
    return Asked(row.id, row.call_id, row.run_id, event)


def _with_all_words(tx: Tx, run: Run, event: Event) -> Event:
    """Put all of a turn's words in its event, which holds only the start of long ones."""
    text = event.data.get("text", "") if event.kind == "model.said" else ""
    if len(text) < EVENT_CHARS // 2 or not text.endswith("…"):
        return event
    turn = sa.select(turns.c.messages).filter_by(run_id=run.id, step=event.data["step"])
    output = sa.select(runs.c.output).where(runs.c.id == run.id)
    words = scrub(words_of(tx.execute(turn).scalar_one()), secrets_of(tx, run.id))
    # A typed answer is masked field by field, so only the run's output has all of it.
    whole = (each for each in (tx.execute(output).scalar(), words) if each)
    text = next((each for each in whole if each.startswith(text[:-1])), text)
    return event.but(data=event.data | {"text": text})
