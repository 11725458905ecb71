"""The queue of events for one event stream."""

import asyncio
from collections.abc import Sequence

from sayso.core.people.principals import Principal
from sayso.core.runs.run import Event
from sayso.ledger import Ledger

_MOST_BUFFERED = 200
# For a viewer who sees little, one query could otherwise walk the whole table and time out.
_MOST_SEARCHED = 20_000


class Feed:
    """Gives a viewer's events in order, each once.

    The watcher offers each new event that the viewer may see, and the feed buffers up to 200 of
    them for a slow stream. A feed is behind when it has just begun, or when its buffer has
    overflowed. The feed then reads from the ledger until it has caught up.
    """

    def __init__(self, ledger: Ledger, viewer: Principal, after: int) -> None:
        self._ledger = ledger
        self._viewer = viewer
        self._after = after
        self._buffered: list[Event] = []
        self._behind = True
        self.news = asyncio.Event()

    def offer(self, events: Sequence[Event]) -> None:
        # The watcher picks events by the viewer's name. If someone else had that name before, these
        # events may be that person's, so read from the ledger, which leaves those out.
        if self._viewer.since:
            self._behind = True
        elif not self._behind:
            room = _MOST_BUFFERED - len(self._buffered)
            self._buffered += events[:room]
            self._behind = len(events) > room
        self.news.set()

    async def take(self) -> list[Event]:
        """Wait for the next events.

        The list may be empty, as when the watcher wakes every stream to recheck its credentials.
        """
        if not (self._buffered or self._behind):
            await self.news.wait()
        self.news.clear()
        if self._behind and not self._buffered:
            return await self._catch_up()
        # Catching up may have read some of these before the watcher offered them.
        events, self._buffered = [event for event in self._buffered if event.id > self._after], []
        if events:
            self._after = events[-1].id
        return events

    async def _catch_up(self) -> list[Event]:
        # Start buffering offers before the read, so that no event falls between the two.
        self._behind = False
        newest = await self._ledger.events.last_id()
        if newest <= self._after:
            return []
        last = min(newest, self._after + _MOST_SEARCHED)
        events = await self._ledger.events.list(self._viewer, self._after, _MOST_BUFFERED, last)
        self._after = events[-1].id if len(events) == _MOST_BUFFERED else last
        if self._after < newest:
            self._behind, self._buffered = True, []
        return events
