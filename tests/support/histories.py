"""Reading workflow histories."""

import json
from collections import Counter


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
