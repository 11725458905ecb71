"""Reading and resetting workflow histories."""

import json
import uuid
from collections import Counter

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import ResetReapplyExcludeType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from tests.support.stack import eventually


def marks(history):
    """Count the kinds of its events, and the names of its signals, activities and workflows."""
    found = []
    for event in history.events:
        kind = event.WhichOneof("attributes")
        found.append(kind.removesuffix("_event_attributes").removeprefix("workflow_execution_"))
        fields = {field.name: value for field, value in getattr(event, kind).ListFields()}
        found += [fields[key].name for key in ("activity_type", "workflow_type") if key in fields]
        found.append(fields.get("signal_name"))
        if fields.get("marker_name") == "core_local_activity":
            found.append(json.loads(fields["details"]["data"].payloads[0].data)["activity_type"])
    return Counter(found)


async def executions(client, workflow_id):
    """The history of each execution in a continue-as-new chain, oldest first."""
    histories, run_id = [], None
    while not histories or run_id:
        history = await client.get_workflow_handle(workflow_id, run_id=run_id).fetch_history()
        histories.insert(0, history)
        started = history.events[0].workflow_execution_started_event_attributes
        run_id = started.continued_execution_run_id
    return histories


async def closed(stack, workflow_id):
    """Wait until a workflow has closed, and return when it did."""

    async def close_time():
        return (await stack.temporal.get_workflow_handle(workflow_id).describe()).close_time

    return await eventually(close_time)


async def until_asleep(handle):
    """Wait until the workflow sleeps on a timer or a sub-agent, with nothing else to do."""

    async def asleep():
        kinds = [e.WhichOneof("attributes") for e in (await handle.fetch_history()).events]
        state = (await handle.describe()).raw_description
        busy = state.HasField("pending_workflow_task") or state.pending_activities
        timers = [kind for kind in kinds if kind.startswith("timer_")]
        same = state.workflow_execution_info.history_length == len(kinds)
        delegated = not timers and "child_workflow_execution_started_event_attributes" in kinds
        timed = timers[-1:] == ["timer_started_event_attributes"]
        return same and not busy and (timed or delegated)

    await eventually(asleep)


async def reset(stack, run_id, *, before, signals=True, execution=None):
    """Reset to the workflow task that came last before the first event of type `before`."""
    history = await stack.temporal.get_workflow_handle(run_id, run_id=execution).fetch_history()
    mark = next(event.event_id for event in history.events if event.event_type == before)
    tasks = [e for e in history.events if e.HasField("workflow_task_completed_event_attributes")]
    no_signals = ResetReapplyExcludeType.RESET_REAPPLY_EXCLUDE_TYPE_SIGNAL
    await stack.temporal.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace="default",
            workflow_execution=WorkflowExecution(workflow_id=run_id, run_id=execution),
            workflow_task_finish_event_id=next(t.event_id for t in tasks if t.event_id > mark),
            reset_reapply_exclude_types=[] if signals else [no_signals],
            request_id=str(uuid.uuid4()),
        )
    )
