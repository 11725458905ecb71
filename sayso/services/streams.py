"""Following one run: its words as the model writes them, its calls, its requests and its end.

Stored turns are the truth. A draft only gets a turn's words to the reader sooner. Where the two
differ, the reader is sent `reset` and then the stored words.
"""

import re
import zlib
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, get_args

from sayso.core.errors import Invalid, NotFound
from sayso.core.masking.masks import Masked
from sayso.core.people.principals import Principal
from sayso.core.requests.permissions import may_manage
from sayso.core.requests.state import CallEnd, CallProgress
from sayso.core.runs.run import Event
from sayso.core.runs.stream import (
    CallEvent,
    EndEvent,
    Piece,
    RequestEvent,
    ResetEvent,
    StreamEvent,
    TextEvent,
    words_after,
)
from sayso.ledger.runs.streams import Asked, Batch, keys_of
from sayso.runtime.runtime import Runtime
from sayso.services.runs import as_seen

_CALL_STATUS: dict[str, CallProgress] = {
    "call.assessed": "waiting",
    "call.started": "running",
    "call.doubted": "unknown",
    **{f"call.{status}": status for status in get_args(CallEnd)},
}


class Place(NamedTuple):
    """How far a reader has come. As text, it is a server-sent event's id."""

    after: int = 0
    """The last event of the timeline that the reader has had."""
    step: int = 0
    length: int = 0
    """How many characters the reader has of the turn `step`, which is not stored yet."""
    checksum: int = 0

    def __str__(self) -> str:
        return f"{self.after}.{self.step}.{self.length}.{self.checksum}"

    @classmethod
    def of(cls, text: str | None) -> "Place":
        if text and not re.fullmatch(r"[0-9]{1,18}(\.[0-9]{1,10}){3}", text):
            raise Invalid("Last-Event-ID: not the id of an event of this stream.")
        return cls(*map(int, text.split("."))) if text else cls()


@dataclass(frozen=True)
class Heard:
    """Someone has sent the run a message."""

    message_id: str


@dataclass(frozen=True)
class CaughtUp:
    """The reader has all that the ledger held just now. This comes at least every 15 s."""

    is_quiet: bool
    """Whether the run waits for people, and has nothing more to say until they decide."""


Item = tuple[StreamEvent | Heard | CaughtUp, Place]
"""Something that happened, with the place to resume from once the reader has it."""
Viewer = Callable[[], Awaitable[Principal]]


async def follow(
    runtime: Runtime, viewer: Viewer, run_id: str, place: Place
) -> AsyncGenerator[list[Item]]:
    """Yield batches of what happens in a run, until it ends or the server stops.

    `viewer` authenticates the caller again for each read of the ledger.
    """
    reader = Reader(runtime, run_id, place)
    with runtime.watcher.run_feed(run_id) as feed:
        feed.has_events = True
        while not (reader.has_ended or runtime.watcher.closing):
            feed.news.clear()
            pieces, feed.pieces, items = feed.pieces, [], []
            # A new draft may follow turns and calls that the reader has not heard of yet.
            if feed.has_events or (pieces and not pieces[0].offset):
                feed.has_events = False
                items = await reader.catch_up(await viewer())
            if items := items + reader.take(pieces):
                yield items
            if not (reader.has_ended or feed.news.is_set()):
                await feed.news.wait()


class Reader:
    """Turns a run's events and pieces into one reader's items."""

    def __init__(self, runtime: Runtime, run_id: str, place: Place) -> None:
        self._runtime, self._run_id, self.place = runtime, run_id, place
        self.has_ended = False
        self._taken, self._draft = 0, ""
        self._sent: dict[str, RequestEvent] = {}
        """The last event that the reader had of each request."""

    async def catch_up(self, viewer: Principal) -> list[Item]:
        """Return what the ledger has gained. Raises `NotFound` if the run is not the viewer's."""
        items: list[Item] = []
        while True:
            watched = [id for id, sent in self._sent.items() if _may_change(sent)]
            streams, after = self._runtime.ledger.streams, self.place.after
            if (batch := await streams.read(self._run_id, viewer, after, watched)) is None:
                raise NotFound(f"There is no run {self._run_id!r} that {viewer.name} can see.")
            for event in batch.events:
                items += self._of_event(event, batch, viewer)
            items += self._changes([each for each in batch.asked if each.id in watched])
            if not batch.has_more:
                break
        self._taken = max(self._taken, batch.taken)
        if self.place.step < self._taken or batch.run.ended:
            items += self._reset()
        self.has_ended = batch.run.ended
        last = EndEvent(run=as_seen(batch.run, viewer)) if self.has_ended else None
        return [*items, (last or CaughtUp(batch.is_quiet), self.place)]

    def take(self, pieces: list[Piece]) -> list[Item]:
        """Return the new words in some pieces. After a gap, the draft waits for its stored turn."""
        if not pieces or pieces[0].step < self._taken or self.has_ended:
            return []
        first = reduce(Piece.joined, pieces)
        text = first.text
        if not first.offset:
            self._draft = first.draft
            return list(self._words(first.step, text))
        if (first.draft, first.offset) == (self._draft, self.place.length):
            return [self._more(first.step, text)]
        return []

    def _of_event(self, event: Event, batch: Batch, viewer: Principal) -> list[Item]:
        items: list[Item] = []
        keys = keys_of(event)
        asked = [a for a in batch.asked if not keys.isdisjoint((a.id, a.call_id, a.run_id))]
        if event.kind == "model.said" and "text" in event.data:
            items += self._words(event.data["step"], event.data["text"])
            self._taken = max(self._taken, event.data["step"] + 1)
            self.place, self._draft = Place(self.place.after), ""
        elif event.kind in ("model.retrying", "model.failed"):
            items += self._reset()
        elif event.kind == "message.sent" and "message_id" in event.data:
            items.append((Heard(event.data["message_id"]), self.place))
        elif event.kind in _CALL_STATUS:
            sees_all = may_manage(batch.run, viewer) and not viewer.end_user
            if sees_all or any(each.event.request for each in asked):
                id, tool = event.data["call_id"], event.data.get("tool")
                items.append(
                    (CallEvent(id=id, tool=tool, status=_CALL_STATUS[event.kind]), self.place)
                )
        if event.kind != "call.assessed":
            items += self._changes(asked)
        # A reader that is cut off within an event's items gets that event again.
        self.place = self.place._replace(after=event.id)
        return [*items[:-1], (items[-1][0], self.place)] if items else []

    def _changes(self, asked: list[Asked]) -> list[Item]:
        changed = [each for each in asked if self._sent.get(each.id) != each.event]
        self._sent |= {each.id: each.event for each in changed}
        return [(each.event, self.place) for each in changed]

    def _words(self, step: int, text: Masked) -> Iterator[Item]:
        """Bring the reader up to `text`, which is all of a turn's words so far."""
        place = self.place
        if place.step != step or zlib.crc32(text[: place.length].encode()) != place.checksum:
            draft = self._draft
            yield from self._reset()
            self._draft = draft
        if rest := words_after(text, self.place.length):
            yield self._more(step, rest)

    def _more(self, step: int, text: Masked) -> Item:
        after, _, length, checksum = self.place
        self.place = Place(after, step, length + len(text), zlib.crc32(text.encode(), checksum))
        return TextEvent(step=step, text=text), self.place

    def _reset(self) -> list[Item]:
        had, self.place = self.place, Place(self.place.after)
        if not had.length:
            return []
        self._draft = ""
        return [(ResetEvent(step=had.step), self.place)]


def _may_change(sent: RequestEvent) -> bool:
    return sent.pending or bool(sent.request and sent.request.approved_call_is_open)
