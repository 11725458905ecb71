"""A Temporal worker for Sayso's workflows and a user's agents."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from sayso.activities import survey
from sayso.activities.external import External
from sayso.activities.ledger_steps import LedgerSteps
from sayso.activities.notify import Notify
from sayso.activities.review import Review
from sayso.activities.signals import Signals
from sayso.activities.tools import Tools
from sayso.activities.turns import Turns
from sayso.agents.agent import Agent, described
from sayso.agents.serving import ServedAgent, served
from sayso.config.teams import team_of
from sayso.core.wire.lanes import DEFAULT_HEARTBEAT_SECONDS, DEFAULT_SLOTS, Lane
from sayso.core.wire.names import FORMAT_MARK
from sayso.runtime.jobs import (
    cards,
    deputies,
    former_queues,
    housekeeping,
    reconciler,
    run_outcomes,
)
from sayso.runtime.runtime import Runtime
from sayso.runtime.temporal.heartbeats import Heartbeats
from sayso.runtime.temporal.search_attributes import indexing
from sayso.workflows.registry import WORKFLOWS

log = logging.getLogger(__name__)


def activities_of(
    runtime: Runtime, agents: Mapping[str, ServedAgent], slots: Mapping[Lane, int]
) -> list[Callable[..., Any]]:
    tools = Tools(runtime, agents, slots[Lane.ALLOWED_TOOL])
    others = (kind(runtime, agents) for kind in (External, LedgerSteps, Notify, Review, Signals))
    groups = tools, Turns(runtime, agents, tools, slots[Lane.MODEL]), *others
    return [each for group in groups for each in group.definitions()]


@dataclass(frozen=True)
class Capacity:
    """How many activities one worker runs at once, and the seconds between their heartbeats."""

    slots: Mapping[Lane, int] = field(default_factory=dict)
    """The number of slots, for each lane that does not use its default."""
    heartbeat: float = DEFAULT_HEARTBEAT_SECONDS


@asynccontextmanager
async def running_worker(
    runtime: Runtime,
    agents: Sequence[Agent],
    capacity: Capacity | None = None,
    # Abandoning a tool leaves its outcome unknown, so wait for as long as a tool's default timeout.
    graceful_shutdown_timeout: timedelta = timedelta(minutes=10),
    **options: Any,
) -> AsyncIterator[None]:
    """Serve until the block ends, then let running activities finish.

    Each lane has a Temporal worker of its own. `options` go to the one that runs the workflows,
    except `interceptors`, which all of them get.
    """
    capacity = capacity or Capacity()
    slots = DEFAULT_SLOTS | dict(capacity.slots)
    client = await runtime.temporal.client()
    interceptors = [Heartbeats(capacity.heartbeat), *options.pop("interceptors", ())]
    queues = runtime.queues
    team = team_of(described(agents), queues.configured, queues.default)
    for name in sorted(team.elsewhere):
        log.info("The sub-agent %s is left to the workers of another task queue.", name)
    async with AsyncExitStack() as stack:
        ready = await stack.enter_async_context(served(agents, team.elsewhere))
        runtime.config.source.check_environment()  # The agents' files and lifespans have run.
        aliases = {key: name for each in ready.values() for key, name in each.aliases().items()}
        for problem in runtime.config.mcp_warnings([a.info for a in ready.values()], aliases):
            log.warning("%s", problem)
        activities = activities_of(runtime, ready, slots)
        for_workflows: dict[str, Any] = {
            "workflows": WORKFLOWS,
            "identity": f"{client.identity}{FORMAT_MARK}",
            # These workflows run no user code, and the replay tests check them in the sandbox. Here
            # the sandbox would cost CPU, and during an upgrade it could re-import half-replaced
            # files.
            "workflow_runner": UnsandboxedWorkflowRunner(),
            # Most waits outlast any cache, and an evicted workflow replays in milliseconds.
            "max_cached_workflows": 250,
        } | options

        def workers_on(base: str) -> list[Worker]:
            return [
                Worker(
                    client,
                    task_queue=lane.task_queue(base),
                    activities=activities,
                    max_concurrent_activities=slots[lane],
                    interceptors=interceptors,
                    # Activities set the pace.
                    max_heartbeat_throttle_interval=timedelta(seconds=1),
                    graceful_shutdown_timeout=graceful_shutdown_timeout,
                    **for_workflows if lane.task_queue(base) == base else {},
                )
                for lane in Lane
            ]

        workers = workers_on(team.task_queue or queues.default)
        infos = [each.info for each in ready.values()]
        joining = runtime.processes.joined("worker", infos, slots, team.task_queue)
        await stack.enter_async_context(joining)
        await stack.enter_async_context(indexing(runtime.temporal))
        await stack.enter_async_context(runtime.courier.resending())
        await stack.enter_async_context(reconciler.running(runtime))
        await stack.enter_async_context(cards.running(runtime))
        await stack.enter_async_context(run_outcomes.running(runtime))
        await stack.enter_async_context(deputies.running(runtime))
        await stack.enter_async_context(housekeeping.running(runtime))
        await stack.enter_async_context(survey.running(runtime, ready))
        fetching = former_queues.running(runtime, ready, lambda base: _polling(workers_on(base)))
        await stack.enter_async_context(fetching)
        for worker in workers:
            await stack.enter_async_context(worker)
        try:
            yield
        finally:  # All at once, or one lane would take on new work while another drained.
            await asyncio.gather(*(worker.shutdown() for worker in workers))


@asynccontextmanager
async def _polling(workers: Sequence[Worker]) -> AsyncIterator[None]:
    """Run workers for a block that may be left in another task than the one that entered it."""
    running = asyncio.gather(*(worker.run() for worker in workers), return_exceptions=True)
    try:
        yield
    finally:
        await asyncio.gather(running, *(worker.shutdown() for worker in workers))
