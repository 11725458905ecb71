"""A Temporal worker for Sayso's workflows and a user's agents."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any

from temporalio.worker import Worker

from sayso.activities.base import HEARTBEAT_SECONDS
from sayso.activities.external import External
from sayso.activities.model import Model
from sayso.activities.notify import Notify
from sayso.activities.records import Records
from sayso.activities.review import Review
from sayso.activities.tools import Tools
from sayso.agents.agent import Agent
from sayso.agents.models import ModelFailure, prepare
from sayso.runtime.attributes import indexing
from sayso.runtime.logs import milestones
from sayso.runtime.reconciler import reconciling
from sayso.runtime.runtime import Runtime
from sayso.workflows.legacy import decline_quick_turn
from sayso.workflows.sandbox import WORKFLOWS, sandbox

log = logging.getLogger(__name__)


def activities_of(runtime: Runtime, agents: Sequence[Agent]) -> list[Callable[..., Any]]:
    by_name = {agent.name: agent for agent in agents}
    groups = [kind(runtime, by_name) for kind in (External, Model, Notify, Records, Review, Tools)]
    return [decline_quick_turn, *(each for group in groups for each in group.definitions())]


@asynccontextmanager
async def running_worker(
    runtime: Runtime, agents: Sequence[Agent], **options: Any
) -> AsyncIterator[None]:
    """Serve until the block ends, then let running activities finish. `options` are Temporal's."""
    for agent in agents:
        # Importing a provider's SDK stalls the loop, so do it before any heartbeat is due.
        try:
            await asyncio.to_thread(prepare, agent)
        except ModelFailure as error:
            log.warning("Runs of the agent %s will fail. %s", agent.name, error)
    defaults: dict[str, Any] = {
        # Abandoning a tool leaves its outcome unknown, so wait as long as one may take by default.
        "graceful_shutdown_timeout": timedelta(minutes=10),
        # Most waits outlast any cache. One that is out of it replays in milliseconds.
        "max_cached_workflows": 250,
        "max_heartbeat_throttle_interval": timedelta(seconds=HEARTBEAT_SECONDS),
    }
    with sandbox() as runner:
        worker = Worker(
            await runtime.temporal.client(),
            task_queue=runtime.settings.task_queue,
            workflows=WORKFLOWS,
            workflow_runner=runner,
            activities=activities_of(runtime, agents),
            **defaults | options,
        )
        runtime.ledger.db.listeners.append(milestones)
        async with (
            runtime.processes.joined("worker", [agent.info() for agent in agents]),
            indexing(runtime.temporal),
            reconciling(runtime),
            worker,
        ):
            yield
