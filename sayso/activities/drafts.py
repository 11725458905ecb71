"""Passing a model's words on to the ledger while it writes them, masked and in shared commits."""

import asyncio
import contextvars
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from sayso.agents.adopted.agent import AdoptedAgent
from sayso.agents.agent import Agent
from sayso.agents.tools.base import BaseTool
from sayso.core.masking.pieces import PieceMasker
from sayso.core.runs.stream import Piece
from sayso.core.wording.text import well_formed
from sayso.ledger import Ledger
from sayso.runtime.background import attempt

# The pause between commits. A reply that is over sooner than this costs the ledger nothing.
_PAUSE_SECONDS = 0.025
_OUTAGE_PAUSE_SECONDS = 1


def may_show_early(agent: Agent, tools: Iterable[BaseTool]) -> bool:
    """Tell whether an agent's words may be shown before its reply is complete.

    A typed answer is masked field by field, so it may not. Nor may the words of an agent whose tool
    takes a secret, which only a call at the end of the same reply might reveal to be one.
    """
    if agent.output or (isinstance(agent, AdoptedAgent) and agent.adoption.secret):
        return False
    return not any(tool.takes_secret for tool in tools)


class Draft:
    """The `Words` of one turn. The model's thread only queues them, and the writer masks them."""

    def __init__(self, writer: "DraftWriter", step: int, secrets: Sequence[str]) -> None:
        self._writer, self._step, self._secrets = writer, step, secrets
        self._queued: deque[str | None] = deque()
        """New text, with None where the model began again."""
        self._masker: PieceMasker | None = None
        self._id, self._offset = "", 0
        self.last_number = 0
        """The number under which its last piece was stored, or 0 if none was."""

    def add(self, text: str) -> None:
        self._queued.append(text)
        self._writer.wake()

    def restart(self) -> None:
        self._queued.append(None)
        self._writer.wake()

    def take(self) -> Piece | None:
        """Return what may be shown of the words that have come since the last call."""
        text, is_void = "", False
        for _ in range(len(self._queued)):
            if (piece := self._queued.popleft()) is None:
                text, is_void, self._masker = "", is_void or self._offset > 0, None
            else:
                text += piece
        if self._masker is None:
            self._masker, self._id, self._offset = PieceMasker(self._secrets), uuid.uuid4().hex, 0
        if not ((masked := self._masker.add(well_formed(text))) or is_void):
            return None
        self._offset += len(masked)
        return Piece(self._id[:12], self._step, self._offset - len(masked), masked)


class DraftWriter:
    """Stores the new words of all of a worker's turns together, however many are streaming."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._open: dict[str, Draft] = {}
        self._ended: list[tuple[str, Draft]] = []
        self._is_due, self._number = False, 0
        self._task: asyncio.Task[None] | None = None

    @contextmanager
    def draft(self, run_id: str, step: int, secrets: Sequence[str]) -> Iterator[Draft]:
        """Take a turn's words for the length of the block. Its pieces are deleted afterwards."""
        self._loop = asyncio.get_running_loop()
        draft = self._open[run_id] = Draft(self, step, secrets)
        try:
            yield draft
        finally:
            if self._open.get(run_id) is draft:
                del self._open[run_id]
            if draft.last_number:
                self._ended.append((run_id, draft))
                self.wake()

    def wake(self) -> None:
        if not self._is_due:
            self._is_due = True
            # An empty context, or the writer would keep one activity's trace and session alive.
            self._loop.call_soon_threadsafe(self._start, context=contextvars.Context())

    def _start(self) -> None:
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._write_while_due())

    async def _write_while_due(self) -> None:
        while self._is_due:
            await asyncio.sleep(_PAUSE_SECONDS)
            self._is_due = False
            if not await attempt(self._write, "store the words that models are writing"):
                await asyncio.sleep(_OUTAGE_PAUSE_SECONDS)

    async def _write(self) -> None:
        taken = {id: (each, piece) for id, each in self._open.items() if (piece := each.take())}
        ended, self._ended = {id: each.last_number for id, each in self._ended}, []
        if not (taken or ended):
            return
        for draft, _ in taken.values():
            draft.last_number = draft.last_number or 1  # So that one which ends now is deleted too.
        pieces = {id: piece for id, (_, piece) in taken.items()}
        self._number = await self._ledger.drafts.write(pieces, ended, self._number)
        for draft, _ in taken.values():
            draft.last_number = self._number
