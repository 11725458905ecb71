"""The agent run as careless releases might have it. None of these may ever reach a worker."""

import time

from temporalio import workflow

from sayso.core.base import JsonObject
from sayso.core.wire.activity_payloads import FinishInput
from sayso.core.wire.names import RUN_WORKFLOW, Activity
from sayso.core.wire.workflow_inputs import RunInput
from sayso.workflows.run import NO_INPUT, AgentRun


@workflow.defn(name=RUN_WORKFLOW)
class UnchangedRun(AgentRun):
    """Shows that it is the change, and not the subclass, that fails the others."""

    @workflow.run
    async def run(self, start: RunInput = NO_INPUT) -> JsonObject:
        return await super().run(start)


@workflow.defn(name=RUN_WORKFLOW)
class ReorderedRun(AgentRun):
    """Records the run's end before its first turn."""

    @workflow.run
    async def run(self, start: RunInput = NO_INPUT) -> JsonObject:
        finish = FinishInput(position=self._position, status="cancelled", error="Too soon")
        await self.ledger_activity(Activity.FINISH_RUN, finish)
        return await super().run(start)


@workflow.defn(name=RUN_WORKFLOW)
class ClockReadingRun(AgentRun):
    @workflow.run
    async def run(self, start: RunInput = NO_INPUT) -> JsonObject:
        time.time()
        return await super().run(start)


@workflow.defn(name=RUN_WORKFLOW)
class StrayingRun:
    """Writes a history that the real workflow would not."""

    @workflow.run
    async def run(self, start: RunInput) -> None:
        await workflow.sleep(86400)
