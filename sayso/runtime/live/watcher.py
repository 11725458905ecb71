"""Watching the ledger's events, to wake the long polls and event streams that wait for them."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import TypeVar

from sayso.core.people.principals import Principal
from sayso.core.runs.run import Event
from sayso.ledger import Ledger
from sayso.ledger.access.visibility import Relation, relations_of
from sayso.ledger.runs.drafts import NEW_PIECES
from sayso.runtime.background import attempt, in_background, repeating, wait_for_event
from sayso.runtime.live.drafts import DraftReader, RunFeed
from sayso.runtime.live.feed import Feed

T = TypeVar("T")
Kinds = str | tuple[str, ...]

_READ_AT_ONCE = 1000
# LISTEN does not work on SQLite or behind a pooler. There the watcher polls at these intervals
# while any reply or stream is waiting.
_SQLITE_POLL_SECONDS = 0.025
_POSTGRES_POLL_SECONDS = 0.05
_SLOW_POLL_SECONDS = 1
_PULSE_SECONDS = 15
# This delay lets a worker in the same process start a tool before HTTP replies compete for the GIL.
_HEAD_START_SECONDS = 0.002


class _Flag:
    """Set by any event whose kind starts with one of `kinds`."""

    def __init__(self, kinds: Kinds) -> None:
        self._kinds = kinds
        self.news = asyncio.Event()

    def offer(self, events: Sequence[Event]) -> None:
        if any(event.kind.startswith(self._kinds) for event in events):
            self.news.set()


Waiter = _Flag | Feed | RunFeed


class EventWatcher:
    """One reader of the events table for the whole process, however many handlers wait.

    Each event is read once, however many streams and long polls are open, and wakes only those that
    it concerns. They are indexed by the id of a run or request, or by their viewer's relations.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._by_id: dict[str, set[Waiter]] = {}
        self._by_relation: dict[Relation, set[Waiter]] = {}
        """The waiters that follow a viewer's events, under each of that viewer's relations."""
        self._wanted: Counter[Kinds] = Counter()
        self._look_now = asyncio.Event()
        self._drafts = DraftReader(ledger)
        self._announced = False
        self._last_id = 0
        self.closing = False

    @contextmanager
    def watching(self, what: str | Principal, kinds: Kinds = "") -> Iterator[asyncio.Event]:
        """Yield a flag that is set by each event of `what`: a run's or request's id, or a viewer.

        Only events whose kind starts with one of `kinds` count.
        """
        flag = _Flag(kinds)
        if isinstance(what, str):
            filed = self._filed(flag, self._by_id, [what], kinds)
        else:
            filed = self._filed(flag, self._by_relation, relations_of(what), kinds)
        with filed:
            yield flag.news

    @contextmanager
    def feed(self, viewer: Principal, after: int) -> Iterator[Feed]:
        """Yield a feed of the viewer's events, from after the id given."""
        feed = Feed(self._ledger, viewer, after)
        with self._filed(feed, self._by_relation, relations_of(viewer)):
            yield feed

    @contextmanager
    def run_feed(self, run_id: str) -> Iterator[RunFeed]:
        """Yield a feed that notes a run's events, and gets the words that its model is writing."""
        feed = RunFeed()
        with self._filed(feed, self._by_id, [run_id]), self._drafts.feeding(run_id, feed):
            yield feed

    async def until(
        self,
        what: str | Principal,
        read: Callable[[], Awaitable[T]],
        done: Callable[[T], object],
        seconds: float,
        *,
        kinds: Kinds = "",
        recheck: float = 60,
    ) -> T:
        """Read until `done`, or until the time is up. Returns the last reading either way.

        `read` is called after each event of `what`, and every `recheck` seconds to catch changes
        that emit no event.
        """
        if not seconds:
            return await read()
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        with self.watching(what, kinds) as news:
            while not done(value := await read()) and loop.time() < deadline and not self.closing:
                await wait_for_event(news, min(recheck, deadline - loop.time()))
            return value

    async def close(self) -> None:
        """Let every waiting handler answer now, so that the server can stop."""
        self.closing = True
        self._wake_all()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Follow the ledger's events for the length of the block."""
        loop = asyncio.get_running_loop()

        def on_commit(events: list[Event]) -> None:
            if self._by_id or self._by_relation:
                delay = _HEAD_START_SECONDS if events[-1].kind == "call.started" else 0
                loop.call_soon_threadsafe(loop.call_later, delay, self._committed_here, events)

        self._last_id = await self._ledger.events.last_id()
        with self._ledger.db.on_commit(on_commit):
            async with (
                in_background(self._poll()),
                in_background(self._poll_drafts()),
                in_background(self._listen()),
                repeating(_PULSE_SECONDS, self._pulse, "wake streams"),
            ):
                yield

    @contextmanager
    def _filed(
        self, waiter: Waiter, index: dict[T, set[Waiter]], keys: Collection[T], kinds: Kinds = ""
    ) -> Iterator[None]:
        if not (self._announced or self._by_id or self._by_relation):
            self._look_now.set()
        for key in keys:
            index.setdefault(key, set()).add(waiter)
        self._wanted[kinds] += 1
        try:
            yield
        finally:
            self._wanted -= Counter([kinds])
            for key in keys:
                index[key].remove(waiter)
                if not index[key]:
                    del index[key]

    async def _listen(self) -> None:
        def on_events(kinds: list[str]) -> None:
            if kinds == [NEW_PIECES]:
                self._drafts.look_now.set()
                return
            # Most commits are of turns and calls, and most waiters want neither.
            wanted = (kind.startswith(prefixes) for prefixes in self._wanted for kind in kinds)
            if not self._announced or any(wanted):
                self._look_now.set()
            self._announced = True

        while not await attempt(lambda: self._ledger.db.listen(on_events), "listen for events"):
            self._announced = False
            await asyncio.sleep(_SLOW_POLL_SECONDS)

    async def _poll(self) -> None:
        while True:
            pause = self._poll_seconds(self._by_id or self._by_relation)
            await wait_for_event(self._look_now, pause)
            if not await attempt(self._read, "follow events"):
                self._wake_all()  # Each waiter then hits the outage, and reports it to its client.
                await asyncio.sleep(_SLOW_POLL_SECONDS)

    async def _poll_drafts(self) -> None:
        while True:
            await wait_for_event(self._drafts.look_now, self._poll_seconds(self._drafts.feeds))
            if not await attempt(self._drafts.read, "follow the words of models"):
                await asyncio.sleep(_SLOW_POLL_SECONDS)

    def _poll_seconds(self, waiters: object) -> float:
        if self._announced or not waiters:
            return _SLOW_POLL_SECONDS
        return _SQLITE_POLL_SECONDS if self._ledger.db.is_sqlite else _POSTGRES_POLL_SECONDS

    async def _read(self) -> None:
        events = await self._ledger.events.following(self._last_id, _READ_AT_ONCE)
        if events is None:
            # A failover has lost the newest events, and their ids will be used again.
            self._last_id = await self._ledger.events.last_id()
            self._wake_all()
        elif events:
            self._offer_by_id(events)
            if self._by_relation:
                self._offer_by_relation(await self._ledger.events.by_relation(events))
            self._last_id = events[-1].id
            if len(events) >= _READ_AT_ONCE:
                self._look_now.set()

    def _committed_here(self, events: Sequence[Event]) -> None:
        self._offer_by_id(events)
        if self._by_relation:
            # Waiters that follow a viewer need the events' ids and relations, which only the ledger
            # has.
            self._look_now.set()

    def _offer_by_id(self, events: Sequence[Event]) -> None:
        for event in events:
            for id in (event.run_id, event.request_id):
                for waiter in self._by_id.get(id or "", ()):
                    waiter.offer([event])

    def _offer_by_relation(self, by_relation: dict[Relation, Sequence[Event]]) -> None:
        # A viewer can have several relations to one event, but must get the event only once.
        offers: dict[Waiter, dict[int, Event]] = {}
        for relation, events in by_relation.items():
            for waiter in self._by_relation.get(relation, ()):
                offers.setdefault(waiter, {}).update((event.id, event) for event in events)
        for waiter, by_id in offers.items():
            waiter.offer([by_id[id] for id in sorted(by_id)])

    async def _pulse(self) -> None:
        self.wake_streams()

    def wake_streams(self) -> None:
        """Wake every stream, so that each checks that its credentials are still valid.

        Waking them all at once lets those checks share one query.
        """
        for waiter in set().union(*self._by_relation.values()):
            if isinstance(waiter, Feed):
                waiter.news.set()
        for feed in set().union(*self._drafts.feeds.values()):
            feed.offer(())

    def _wake_all(self) -> None:
        for waiter in set().union(*self._by_id.values(), *self._by_relation.values()):
            waiter.news.set()
        self.wake_streams()
