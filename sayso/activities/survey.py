"""Trying the waiting calls on this worker's tools, so that a request can say that it cannot run.

A live worker can run the calls that it has proposed. So the answer changes only when a process
starts or stops, or an MCP server lists other tools, and only then are the calls looked at.
"""

import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from sayso.activities.fitting import Misfit, agent_is_gone, fit
from sayso.activities.passing import Passing
from sayso.agents.mcp.server import ServerDown
from sayso.agents.serving import ServedAgent
from sayso.core.errors import Unavailable
from sayso.core.requests.state import MaskedSubject
from sayso.runtime.background import repeating
from sayso.runtime.runtime import Runtime

_PASS_SECONDS = 0.5
# Each survey is repeated this much later. That mends a race between workers, and only then is
# another team's missing agent reported, so that a restart of its workers goes unremarked.
_SETTLE_SECONDS = 30


class Survey(Passing):
    def __init__(self, runtime: Runtime, agents: Mapping[str, ServedAgent]) -> None:
        super().__init__(runtime, agents)
        self._live: set[str] = set()
        self._listed: list[object] = []
        self._repeat_at: float | None = None
        self._fitting: set[tuple[str, str]] = set()
        """The calls that this worker can run, each with the reference of its subject."""

    async def keep_up(self) -> None:
        live, now = {process.id for process in self.runtime.processes.live}, time.monotonic()
        listed: list[object] = [
            c.listed for agent in self.agents.values() for c in agent.connections
        ]
        if listed != self._listed:
            self._live, self._listed, self._fitting = set(), listed, set()
        if live != self._live:
            await self.run(of_other_teams=False)
            self._live, self._repeat_at = live, now + _SETTLE_SECONDS
        elif self._repeat_at and now >= self._repeat_at:
            await self.run(of_other_teams=True)
            self._repeat_at = None

    async def run(self, *, of_other_teams: bool) -> None:
        still_open = set()
        async for row in self.ledger.waiting.rows():
            still_open.add(key := (row.id, row.subject))
            is_of_interest = row.agent in self.agents or not self.runtime.processes.serves(
                row.agent
            )
            if row.run_id and is_of_interest and (row.cannot_run or key not in self._fitting):
                await self._try(row, of_other_teams)
        self._fitting &= still_open

    async def _try(self, row: Any, of_other_teams: bool) -> None:
        if (waiting := await self.ledger.waiting.get(row.id)) is None:
            return
        call, subject, ref = waiting.call, waiting.subject, waiting.call.row.subject
        if row.agent not in self.agents:
            if of_other_teams or self._is_for_this_queue(subject.shown):
                await self.pass_on(row, ref, subject, agent_is_gone(subject).cause)
            return
        if not self._is_for_this_queue(subject.shown):  # It is another team's copy of the agent.
            return
        found = None
        with suppress(ServerDown, Unavailable):  # An outage says nothing about the call.
            found = await fit(self.ledger, self.agents[row.agent], call, subject)
        if isinstance(found, Misfit) and found.is_certain:
            await self.pass_on(row, ref, subject, found.cause)
        elif found:
            self._fitting.add((row.id, ref))
            if row.cannot_run:
                await self.ledger.waiting.can_run(row, ref, self.runtime.processes.worker_id)

    def _is_for_this_queue(self, call: MaskedSubject) -> bool:
        """Tell whether a call's run belongs on this worker's task queue."""
        queues, line = self.runtime.queues, (*call.above, call.agent)
        # A sub-agent with no task queue of its own runs where its parent does.
        placed = next((name for name in reversed(line) if name in queues.configured), line[0])
        is_led_here = placed in self.agents and self.agents[placed].info.startable
        return is_led_here or queues.of_agent(placed) == queues.own


@asynccontextmanager
async def running(runtime: Runtime, agents: Mapping[str, ServedAgent]) -> AsyncIterator[None]:
    survey = Survey(runtime, agents)
    async with repeating(_PASS_SECONDS, survey.keep_up, "try the waiting calls", first=0):
        yield
