"""Reading workflow histories."""


async def executions(client, workflow_id):
    """The history of each execution in a continue-as-new chain, oldest first."""
    histories, run_id = [], None
    while not histories or run_id:
        history = await client.get_workflow_handle(workflow_id, run_id=run_id).fetch_history()
        histories.insert(0, history)
        started = history.events[0].workflow_execution_started_event_attributes
        run_id = started.continued_execution_run_id
    return histories
