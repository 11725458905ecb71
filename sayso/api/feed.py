"""Waking the handlers that wait for something to happen in the ledger."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TypeVar

from sayso.core.errors import Unavailable
from sayso.core.runs import Event
from sayso.ledger import Ledger
from sayso.runtime.background import beside

log = logging.getLogger(__name__)
T = TypeVar("T")

EVERYTHING = "*"
_BUSY_POLL_SECONDS = 0.025
_IDLE_POLL_SECONDS = 2
# A worker in this process starts the tool that it has claimed before replies take the interpreter.
_HEAD_START_SECONDS = 0.002


class Feed:
    """One reader of the events table for the whole process, however many handlers wait."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._watchers: dict[str, dict[asyncio.Event, str]] = {}
        self._wanted = asyncio.Event()
        self.closing = False

    @contextmanager
    def watching(self, id: str, kinds: str = "") -> Iterator[asyncio.Event]:
        """An event that is set by news of a run or request, of a kind with this prefix."""
        news = asyncio.Event()
        self._watchers.setdefault(id, {})[news] = kinds
        self._wanted.set()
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
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        with self.watching(id, kinds) as news:
            while not done(value := await read()) and loop.time() < deadline and not self.closing:
                await pause(news, min(recheck, deadline - loop.time()))
            return value

    def close(self) -> None:
        """Let every waiting handler answer now, so that the server can stop."""
        self.closing = True
        for watchers in self._watchers.values():
            for news in watchers:
                news.set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()

        def on_commit(events: list[Event]) -> None:
            if self._watchers:
                news = [(event.kind, event.run_id, event.request_id) for event in events]
                delay = _HEAD_START_SECONDS if events[-1].kind == "call.started" else 0
                loop.call_soon_threadsafe(loop.call_later, delay, self._wake, news)

        after = await self._ledger.events.last_id()
        self._ledger.db.listeners.append(on_commit)
        try:
            async with beside(self._poll(after)):
                yield
        finally:
            self._ledger.db.listeners.remove(on_commit)

    async def _poll(self, after: int) -> None:
        while True:
            if not self._watchers:
                self._wanted.clear()
                await pause(self._wanted, _IDLE_POLL_SECONDS)
            await asyncio.sleep(_BUSY_POLL_SECONDS)
            try:
                rows = await self._ledger.events.touched(after)
            except Exception as error:
                log.warning(
                    "Cannot follow events. %s", error, exc_info=not isinstance(error, Unavailable)
                )
                await asyncio.sleep(_IDLE_POLL_SECONDS)
                continue
            after = rows[-1][0] if rows else after
            self._wake(row[1:] for row in rows)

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
