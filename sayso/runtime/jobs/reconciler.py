"""The reconciler, which updates the ledger in the cases where no workflow code can.

Each worker looks for workflows that were terminated, whose task keeps failing, or whose activity
waits for a slot. It also ends the calls that an external caller never claimed or never reported.

When a parent is terminated, the runs below it are cancelled by the next pass, within about 10 s.
Meanwhile `Activities.stop_if_orphaned` keeps those runs from starting a tool with effects.
"""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflowservice.v1 import DescribeWorkflowExecutionResponse as Description
from temporalio.client import Client, WorkflowExecutionDescription
from temporalio.common import SearchAttributeKey
from temporalio.service import RPCError

from sayso.core.errors import Unavailable
from sayso.core.ids import external_request_id
from sayso.core.masking.masks import scrub
from sayso.core.runs import timeline
from sayso.core.wire.lanes import Lane, base_of, lane_of
from sayso.core.wire.names import (
    CANNOT_GO_ON,
    DEADLINE,
    REQUEST_WORKFLOW,
    RUN_WORKFLOW,
    WAKE_SIGNAL,
)
from sayso.runtime.abandoned import abandon
from sayso.runtime.background import repeating
from sayso.runtime.runtime import Runtime
from sayso.runtime.temporal.clients import converter_for
from sayso.runtime.temporal.connection import OPEN

_PASS_SECONDS = 10
_CLOSE_SECONDS = 60
_SWEPT_PER_PASS = 20
_SWEPT_WHEN_BUSY = 200
_PAGE = 200
STUCK_AT_ATTEMPT = 3
"""A run counts as stuck at this attempt, that is, after two failures in a row."""
_STARTING = timedelta(minutes=1)
_VISIBILITY_LAG = timedelta(minutes=5)
_OURS = f"WorkflowType IN ('{RUN_WORKFLOW}', '{REQUEST_WORKFLOW}')"
_DEADLINE = SearchAttributeKey.for_datetime(DEADLINE)


class Reconciler:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._orphans = runtime.ledger.orphans
        self._listed_until: datetime | None = None
        self._swept_to = ""
        self._page_token: bytes | None = None
        self._busy: set[Lane] = set()

    async def close_abandoned(self) -> None:
        """End the external calls that were never claimed or reported. No workflow watches them."""
        now = await self._runtime.now()
        await self._runtime.ledger.external.close_abandoned(now)

    async def compare(self) -> None:
        """End the runs whose workflow has closed, and mark or unmark the runs that are stuck.

        Each pass checks the workflows that Temporal lists as terminated or failing, and the runs
        that are already marked stuck. It also checks a batch of the other open workflows, so that
        every one is checked in turn.

        A terminated run's requests stay listed and accept votes until a pass notices the
        termination. None of the run's tools with effects starts in that time.
        """
        oldest = await self._orphans.oldest_open()
        if oldest is None:
            return
        began, since = (
            self._runtime.ledger.db.backend.now(),
            (self._listed_until or oldest) - _VISIBILITY_LAG,
        )
        ended = "ExecutionStatus IN ('Terminated', 'TimedOut')"
        terminated = await self._listed(f"{ended} AND CloseTime > '{since.isoformat()}'")
        troubled = await self._listed(
            "ExecutionStatus = 'Running' AND TemporalReportedProblems IS NOT NULL"
        )
        backlogs = await self._runtime.temporal.backlogs(self._runtime.queues.own)
        ages = {lane: age for lane, (_, age) in backlogs.items()}
        self._busy = {lane for lane in ages if ages[lane] >= timeline.NOTABLE_DELAY_SECONDS}
        sweep = _SWEPT_WHEN_BUSY if self._busy else _SWEPT_PER_PASS
        swept = await self._orphans.open_workflows(self._swept_to, sweep)
        stuck = await self._orphans.stuck()
        for workflow_id in {*(terminated or ()), *(troubled or ()), *swept, *stuck}:
            await self._check(workflow_id, workflow_id in stuck)
        self._swept_to = swept[-1] if len(swept) == sweep else ""
        if terminated is not None:
            self._listed_until = began

    async def wake_strays(self) -> None:
        """Wake a batch of the workflows that are open in Temporal but not in the ledger.

        Restoring Temporal or the ledger from a backup leaves such workflows, which would otherwise
        sleep for days.
        """
        temporal, queue = self._runtime.temporal, json.dumps(self._runtime.queues.own)
        query = f"{_OURS} AND ExecutionStatus = 'Running' AND TaskQueue = {queue}"
        token, self._page_token = self._page_token, None
        with suppress(Unavailable, RPCError):
            async with temporal.calling(30) as client:
                page = client.list_workflows(query, page_size=_PAGE, next_page_token=token)
                await page.fetch_next_page()
            self._page_token = page.next_page_token
            for id in await self._orphans.not_open([each.id for each in page.current_page or ()]):
                await self._wake_if_idle(await temporal.describe(id))

    async def _listed(self, query: str) -> list[str] | None:
        """List the workflows that match, or return None if the server cannot answer."""
        queues = self._runtime.queues.in_use
        try:
            async with self._runtime.temporal.calling(30) as client:
                found = client.list_workflows(f"{_OURS} AND {query}")
                return [each.id async for each in found if each.task_queue in queues]
        except (Unavailable, RPCError):
            return None

    async def _check(self, workflow_id: str, was_stuck: bool) -> None:
        try:
            workflow = await self._runtime.temporal.describe(workflow_id)
        except RPCError:
            return await self._missing(workflow_id)
        status = workflow.status
        if status in OPEN:
            client = await self._runtime.temporal.client()
            cause = await _why_stuck(workflow_id, workflow.raw_description, client)
            if bool(cause) != was_stuck:
                await self._orphans.set_stuck(workflow_id, cause)
            await self._note_delay(workflow_id, workflow.raw_description)
            await self._wake_if_behind(workflow)
        elif status:
            await abandon(self._runtime.ledger, workflow_id, status)
        return None

    async def _wake_if_behind(self, workflow: WorkflowExecutionDescription) -> None:
        """Wake an idle workflow if the ledger disagrees about what the workflow is waiting for.

        That happens after Temporal or the ledger is restored, when a signal may be lost for good.
        """
        if external_request_id(workflow.id) or not self._runtime.temporal.indexed:
            return
        has_sub_agent, deadline = await self._orphans.waits_until(workflow.id)
        indexed_deadline = workflow.typed_search_attributes.get(_DEADLINE)
        if indexed_deadline != deadline or not (deadline or has_sub_agent):
            await self._wake_if_idle(workflow)

    async def _wake_if_idle(self, workflow: WorkflowExecutionDescription) -> None:
        raw = workflow.raw_description
        if not (raw.pending_activities or raw.HasField("pending_workflow_task")):
            with suppress(RPCError):
                async with self._runtime.temporal.calling() as client:
                    await client.get_workflow_handle(workflow.id).signal(WAKE_SIGNAL)

    async def _note_delay(self, workflow_id: str, workflow: Description) -> None:
        """Add a timeline event if one of the workflow's activities waits for a free slot."""
        base, external = self._runtime.queues.own, external_request_id(workflow_id)
        queues = {
            each.activity_options.task_queue.name
            for each in workflow.pending_activities
            if each.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
            and each.attempt == 1
        }
        for lane in self._busy & {
            lane_of(queue, base) for queue in queues if base_of(queue) == base
        }:
            entry, run_id = timeline.waits_for_slot(lane), None if external else workflow_id
            await self._runtime.ledger.events.add_unless_said(entry, run_id, external)

    async def _missing(self, workflow_id: str) -> None:
        """Handle a workflow that Temporal does not have.

        This worker may be connected to the wrong Temporal. So a run is only marked as stuck, and an
        external request is cancelled only after its deadline.
        """
        if id := external_request_id(workflow_id):
            state = await self._runtime.ledger.requests.state(id)
            if state and state.expires_at < await self._runtime.now():
                await self._orphans.abandon(workflow_id, "cancelled", "its workflow is gone")
        else:
            run = await self._runtime.ledger.runs.get(workflow_id)
            # A sub-agent's run is in the ledger a moment before its parent starts its workflow.
            now = self._runtime.ledger.db.backend.now()
            if not (run and run.parent_id and now - run.created_at < _STARTING):
                await self._orphans.set_stuck(workflow_id, timeline.WORKFLOW_MISSING)


async def _why_stuck(id: str, workflow: Description, client: Client) -> timeline.NewEvent | None:
    """Return the event that says why a run is stuck, or None if it is not stuck.

    A run whose model keeps failing is not stuck. It stays `running` while the turn is retried.
    """
    if workflow.pending_workflow_task.attempt >= STUCK_AT_ATTEMPT:
        return timeline.TASK_FAILING
    for each in workflow.pending_activities:
        failure = each.last_failure
        retrying = each.state != PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
        hopeless = failure.application_failure_info.type == CANNOT_GO_ON
        if hopeless and retrying and each.attempt >= STUCK_AT_ATTEMPT:
            error = await converter_for(client, id).decode_failure(failure)
            return timeline.cannot_go_on(scrub(getattr(error, "message", ""), ()))
    return None


@asynccontextmanager
async def running(runtime: Runtime) -> AsyncIterator[None]:
    reconciler = Reconciler(runtime)
    async with (
        repeating(_PASS_SECONDS, reconciler.compare, "compare with Temporal"),
        repeating(_PASS_SECONDS, reconciler.wake_strays, "look for stray workflows"),
        repeating(_CLOSE_SECONDS, reconciler.close_abandoned, "close abandoned calls"),
    ):
        yield
