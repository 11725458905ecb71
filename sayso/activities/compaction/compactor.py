"""Asking a model for a turn within its context window, whether or not the window is known."""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from cachetools import TTLCache
from pydantic_ai.messages import ModelMessage, ModelResponse

from sayso.activities.compaction.room import SMALLEST_ROOM, Room
from sayso.activities.compaction.shortening import Shortener
from sayso.activities.compaction.sizes import tokens_in
from sayso.activities.compaction.summaries import Summariser
from sayso.activities.compaction.view import View
from sayso.agents.agent import Agent
from sayso.agents.models.failures import ContextFull, ModelFailure, as_context_full
from sayso.agents.tools.base import BaseTool
from sayso.core.runs.compaction import Compaction
from sayso.ledger.ledger import Ledger

_KEPT_SUMMARIES, _KEPT_SECONDS = 256, 900
_NO_ROOM = "Shortening the conversation did not help, so the instructions and tools may fill it."


@dataclass(frozen=True)
class Asking:
    """One turn's request, apart from its messages."""

    agent: Agent
    run_id: str
    step: int
    instructions: str
    tools: Mapping[str, BaseTool]
    secrets: Sequence[str]
    can_wait: bool
    """Whether to fail the turn if the summariser has an outage, and not go on with no summary."""
    send: Callable[[list[ModelMessage]], Awaitable[ModelResponse]]

    def fixed_tokens(self) -> int:
        """Estimate the part of the prompt that cannot be shortened."""
        tools = (f"{name}{tool.description}{tool.schema}" for name, tool in self.tools.items())
        output = self.agent.output and self.agent.output.schema
        return tokens_in([self.instructions, *tools, output])


class Compactor:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._summaries: TTLCache[str, str] = TTLCache(_KEPT_SUMMARIES, _KEPT_SECONDS)

    async def ask(self, asking: Asking, view: View) -> tuple[ModelResponse, Compaction | None]:
        """Return the model's reply, and the compaction to store with it if one was needed."""
        if not asking.agent.compaction:
            return await asking.send(view.messages), None
        room, first = Room(asking.agent, asking.fixed_tokens, view), view
        if room.is_full():
            view = await self._fit(asking, view, room)
        while True:
            try:
                reply = await asking.send(view.messages)
                return reply, None if view is first else view.but(window=room.learnt).compaction
            except ModelFailure as error:
                if not ((full := as_context_full(error)) and room.learn(full, view)):
                    raise
                if error.usage:
                    await self._ledger.runs.charge(asking.run_id, error.usage)
            view = await self._shorter(asking, view, room, full)

    async def _shorter(self, asking: Asking, refused: View, room: Room, why: Exception) -> View:
        """Take ever stronger measures, until the view is smaller than the one that was refused."""
        while room.tokens >= SMALLEST_ROOM:
            if (view := await self._fit(asking, refused, room)).tokens < refused.tokens:
                return view
            room.tighten(refused)
        raise ContextFull(f"{why} {_NO_ROOM}")

    async def _fit(self, asking: Asking, view: View, room: Room) -> View:
        ledger, run_id = self._ledger, asking.run_id
        reads = [tool.name for tool in asking.tools.values() if tool.read_only]
        charge = partial(ledger.runs.charge, run_id)
        shortener = Shortener(
            Summariser(asking.agent, run_id, charge, self._summaries),
            partial(ledger.turns.past_calls, run_id, asking.step, reads),
            asking.secrets,
            asking.can_wait,
        )
        view = view.but(most_files=room.most_files)
        if room.tokens == math.inf:
            return view
        return await shortener.fit(view, room.tokens, room.tokens + room.fixed)
