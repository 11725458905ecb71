"""Fetching runs from a task queue that no worker serves, after their agent was given another.

A run moves to its agent's task queue at its next step, but some worker has to take that step. So a
worker also polls a deserted task queue, for as long as runs of its own agents are left there.
"""

import json
import logging
import uuid
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

from sayso.core.wire import outbox
from sayso.core.wire.names import NOTICE_WORKFLOW, RUN_WORKFLOW
from sayso.runtime.background import repeating
from sayso.runtime.runtime import Runtime

log = logging.getLogger(__name__)

_PASS_SECONDS = 10
_LIST_SECONDS = 600
# A deserted task queue may be that of a team whose workers are only down. It is listed less often.
_PASSES_BETWEEN_LISTS = 6

Poll = Callable[[str], AbstractAsyncContextManager[object]]


class FormerQueues:
    def __init__(self, runtime: Runtime, agents: Collection[str], poll: Poll) -> None:
        self._runtime, self._agents, self._poll = runtime, agents, poll
        self._polling: dict[str, AsyncExitStack] = {}
        self._deserted_for: dict[str, int] = {}
        self._woken: set[str] = set()

    async def fetch(self) -> None:
        queues = self._runtime.queues
        known = {queues.default, *await self._runtime.ledger.processes.task_queues()}
        passes = {each: self._deserted_for.get(each, -1) + 1 for each in known - queues.served}
        due = (q for q, n in passes.items() if q in self._polling or not n % _PASSES_BETWEEN_LISTS)
        left = {queue: ids for queue in due if (ids := await self._left_on(queue))}
        self._deserted_for = passes
        for queue in self._polling.keys() - left.keys():
            await self._polling.pop(queue).aclose()
        for queue in left.keys() - self._polling.keys():
            log.info("Moving what is left on the task queue %s to %s.", queue, queues.own)
            self._polling[queue] = AsyncExitStack()
            await self._polling[queue].enter_async_context(self._poll(queue))
        self._woken &= (runs := {id for ids in left.values() for id in ids if "/" not in id})
        for id in runs - self._woken:
            await self._runtime.courier.deliver(outbox.wake(id).but(id=str(uuid.uuid4())))
            self._woken.add(id)

    async def close(self) -> None:
        while self._polling:
            await self._polling.popitem()[1].aclose()

    async def _left_on(self, queue: str) -> list[str]:
        """List this worker's runs on a task queue and, if it has been given up, its notices."""
        query = f"ExecutionStatus = 'Running' AND TaskQueue = {json.dumps(queue)}"
        async with self._runtime.temporal.calling(_LIST_SECONDS) as client:
            kinds = {each.id: each.workflow_type async for each in client.list_workflows(query)}
        runs = await self._runtime.ledger.waiting.runs_of(self._agents) if kinds else set()
        is_given_up = queue not in self._runtime.queues.in_use
        return [
            id
            for id, kind in kinds.items()
            if (kind == RUN_WORKFLOW and id in runs) or (kind == NOTICE_WORKFLOW and is_given_up)
        ]


@asynccontextmanager
async def running(runtime: Runtime, agents: Collection[str], poll: Poll) -> AsyncIterator[None]:
    former = FormerQueues(runtime, agents, poll)
    try:
        async with repeating(_PASS_SECONDS, former.fetch, "look at other task queues", first=0):
            yield
    finally:
        await former.close()
