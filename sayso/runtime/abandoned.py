"""Ending in the ledger what no workflow will end."""

from sayso.core import notices
from sayso.core.withholding import with_parent
from sayso.runtime.notices import start_notice
from sayso.runtime.runtime import Runtime
from sayso.runtime.sub_runs import terminate_sub_run


async def abandon(runtime: Runtime, workflow_id: str, status: str, reason: str) -> None:
    """End what a workflow left open, and tell the channels that had heard of it."""
    for sub_run in reversed(await runtime.ledger.sub_runs.below(workflow_id)):
        await abandon_sub_run(runtime, sub_run, workflow_id)
    for state in await runtime.ledger.orphans.abandon(workflow_id, status, reason):
        for notice in notices.due(state):
            await start_notice(runtime, notice)


async def abandon_sub_run(runtime: Runtime, run_id: str, ancestor_id: str) -> None:
    # Temporal first. Once the ledger has the run as ended, nothing would look for its workflow.
    await terminate_sub_run(runtime, run_id, ancestor_id)
    await abandon(runtime, run_id, "cancelled", with_parent(ancestor_id))
