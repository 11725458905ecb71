"""Stopping sub-agents' runs from outside their parent's workflow."""

from contextlib import suppress

from temporalio.service import RPCError

from sayso.core.withholding import with_parent
from sayso.runtime.runtime import Runtime
from sayso.runtime.temporal import OPEN


async def is_stopping(runtime: Runtime, run_id: str) -> bool:
    """Ask Temporal whether a run's workflow has closed, or has a cancel to act on."""
    with suppress(RPCError):
        workflow = await runtime.temporal.describe(run_id)
        cancelled = workflow.raw_description.workflow_extended_info.cancel_requested
        return cancelled or workflow.status not in OPEN
    return True


async def cancel_sub_run(runtime: Runtime, run_id: str, ancestor_id: str) -> bool:
    """Cancel a sub-agent's workflow, and return False if there is none open."""
    with suppress(RPCError):
        async with runtime.temporal.calling() as client:
            handle = client.get_workflow_handle(run_id)
            await handle.cancel(reason=with_parent(ancestor_id))
            # Temporal takes the cancel of a closed workflow without complaint.
            return (await handle.describe()).status in OPEN
    return False


async def terminate_sub_run(runtime: Runtime, run_id: str, ancestor_id: str) -> None:
    with suppress(RPCError):
        async with runtime.temporal.calling() as client:
            await client.get_workflow_handle(run_id).terminate(reason=with_parent(ancestor_id))
