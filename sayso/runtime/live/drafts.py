"""Reading the words that models are writing, in one query for all of a process's streams."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sayso.core.runs.run import Event
from sayso.core.runs.stream import Piece
from sayso.ledger import Ledger


class RunFeed:
    """What has happened to one run since one stream last looked."""

    def __init__(self) -> None:
        self.news = asyncio.Event()
        self.has_events = False
        self.pieces: list[Piece] = []
        self.number = 0
        """The number of the last piece that it was given."""

    def offer(self, events: Sequence[Event]) -> None:
        self.has_events = True
        self.news.set()

    def add(self, number: int, piece: Piece) -> None:
        if number > self.number:
            if not piece.offset:  # A slow stream has no use for the drafts before this one.
                self.pieces = []
            self.pieces.append(piece)
            self.number = number
            self.news.set()


class DraftReader:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.feeds: dict[str, set[RunFeed]] = {}
        self.look_now = asyncio.Event()

    @contextmanager
    def feeding(self, run_id: str, feed: RunFeed) -> Iterator[None]:
        self.feeds.setdefault(run_id, set()).add(feed)
        self.look_now.set()
        try:
            yield
        finally:
            self.feeds[run_id].remove(feed)
            if not self.feeds[run_id]:
                del self.feeds[run_id]

    async def read(self) -> None:
        # A feed that joins during the query is left for the next, which starts far enough back.
        asked = {run_id: list(feeds) for run_id, feeds in self.feeds.items()}
        marks = {run_id: min(feed.number for feed in feeds) for run_id, feeds in asked.items()}
        for run_id, number, piece in await self._ledger.drafts.after(marks) if marks else ():
            for feed in asked[run_id]:
                feed.add(number, piece)
