"""Ending the run or request that is still open in the ledger after its workflow has closed."""

from temporalio.client import WorkflowExecutionStatus

from sayso.ledger import Ledger

_STOPPED = (WorkflowExecutionStatus.TERMINATED, WorkflowExecutionStatus.CANCELED)


async def abandon(ledger: Ledger, workflow_id: str, status: WorkflowExecutionStatus) -> None:
    if status == WorkflowExecutionStatus.COMPLETED:
        await ledger.orphans.note_completion(workflow_id)
    reason = f"its workflow ended in Temporal: {status.name.lower().replace('_', ' ')}"
    await ledger.orphans.abandon(
        workflow_id, "cancelled" if status in _STOPPED else "failed", reason
    )
