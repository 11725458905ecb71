"""Waking whatever waits for something to happen in the ledger."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import TypeVar

from sayso.core.runs import Event
from sayso.ledger import Ledger
from sayso.ledger.events import TOUCHED_AT_ONCE
from sayso.runtime.background import attempt, every, in_background

T = TypeVar("T")

EVERYTHING = "*"
# SQLite cannot announce another process's commit, so it is polled while anything waits.
_SQLITE_POLL_SECONDS = 0.025
# PostgreSQL announces commits. This poll is for where that cannot be heard, as behind a pooler.
_SLOW_POLL_SECONDS = 1
# This lets a worker in the same process start a tool before replies take the interpreter.
_HEAD_START_SECONDS = 0.002


class EventWatcher:
    """One reader of the events table for the whole process, however many handlers wait."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._watchers: dict[str, dict[asyncio.Event, str]] = {}
        self._look_now = asyncio.Event()
        self._last_id = 0
        self.closing = False

    @contextmanager
    def watching(self, id: str, kinds: str = "") -> Iterator[asyncio.Event]:
        """Yield a flag that is set by each event of this run or request. `kinds` is a prefix."""
        news = asyncio.Event()
        if self._ledger.db.is_sqlite and not self._watchers:
            self._look_now.set()
        self._watchers.setdefault(id, {})[news] = kinds
        try:
            yield news
        finally:
            del self._watchers[id][news]
            if not self._watchers[id]:
                del self._watchers[id]

    async def until(
        self,
        id: str,
        read: Callable[[], Awaitable[T]],
        done: Callable[[T], object],
        seconds: float,
        *,
        kinds: str = "",
        recheck: float = 5,
    ) -> T:
        """Read until `done`, or until the time is up. Returns the last reading either way."""
        if not seconds:
            return await read()
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        with self.watching(id, kinds) as news:
            while not done(value := await read()) and loop.time() < deadline and not self.closing:
                await pause(news, min(recheck, deadline - loop.time()))
            return value

    async def close(self) -> None:
        """Let every waiting handler answer now, so that the server can stop."""
        self.closing = True
        for watchers in self._watchers.values():
            for news in watchers:
                news.set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Follow the ledger's events for the length of the block."""
        loop = asyncio.get_running_loop()

        def on_commit(events: list[Event]) -> None:
            if self._watchers:
                news = [(event.kind, event.run_id, event.request_id) for event in events]
                delay = _HEAD_START_SECONDS if events[-1].kind == "call.started" else 0
                loop.call_soon_threadsafe(loop.call_later, delay, self._wake, news)

        db, self._last_id = self._ledger.db, await self._ledger.events.last_id()
        db.listeners.append(on_commit)
        try:
            async with in_background(self._poll()), in_background(self._listen()):
                yield
        finally:
            db.listeners.remove(on_commit)

    async def _listen(self) -> None:
        if not self._ledger.db.is_sqlite:
            listen = partial(self._ledger.db.listen, self._look_now.set)
            await every(_SLOW_POLL_SECONDS, listen, "listen for events", first=0)

    async def _poll(self) -> None:
        while True:
            fast = self._ledger.db.is_sqlite and self._watchers
            await pause(self._look_now, _SQLITE_POLL_SECONDS if fast else _SLOW_POLL_SECONDS)
            if not await attempt(self._read, "follow events"):
                await asyncio.sleep(_SLOW_POLL_SECONDS)

    async def _read(self) -> None:
        if rows := await self._ledger.events.touched(self._last_id):
            self._last_id = rows[-1][0]
            self._wake(row[1:] for row in rows)
        if len(rows) == TOUCHED_AT_ONCE:
            self._look_now.set()

    def _wake(self, happenings: Iterable[tuple[str, str | None, str | None]]) -> None:
        for kind, *ids in happenings:
            for id in (*ids, EVERYTHING):
                for news, kinds in self._watchers.get(id or "", {}).items():
                    if kind.startswith(kinds):
                        news.set()


async def pause(news: asyncio.Event, seconds: float) -> None:
    """Wait for the event or the time, and leave the event clear."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await news.wait()
    news.clear()
