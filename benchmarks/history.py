"""What a finished run left in Temporal."""

from temporalio.client import Client


async def size_of(address: str, workflow_id: str) -> dict[str, int]:
    """Summed over every execution, if the run continued as new."""
    client = await Client.connect(address)
    size = {"executions": 0, "workflow tasks": 0, "events": 0, "bytes": 0}
    run_id = None
    while run_id != "":
        handle = client.get_workflow_handle(workflow_id, run_id=run_id)
        events = (await handle.fetch_history()).events
        completed = "workflow_task_completed_event_attributes"
        size["executions"] += 1
        size["workflow tasks"] += sum(event.HasField(completed) for event in events)
        size["events"] += len(events)
        size["bytes"] += sum(event.ByteSize() for event in events)
        run_id = events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    return size
