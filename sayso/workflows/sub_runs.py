"""A run's sub-agents, each of which is a child workflow.

A child is abandoned to Temporal, because any other parent close policy would also strike when the
parent continues as new. So nothing here waits on a child's handle. The child's end is in the
ledger, and a signal only says when to look again.
"""

from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import FailureError

from sayso.core.executed import Delegated
from sayso.core.names import RUN_WORKFLOW
from sayso.core.withholding import with_parent
from sayso.workflows.gate import Gate
from sayso.workflows.scheduler import label


class SubRuns:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._ended: set[str] = set()

    def on_ended(self, run_id: str) -> None:
        self._ended.add(run_id)

    async def follow(self, run: Delegated, summary: str, seed: int) -> None:
        """Start the child unless it has been, and wait for its end. A closed gate cancels it.

        `seed` is the workflow's from before it read the ledger. A reset changes it, and may have
        dropped the signal.
        """
        gate, id = self._gate, run.run_id
        if not gate.close_reason:
            await gate.scheduler.start_child(
                RUN_WORKFLOW,
                run.start,
                id=id,
                search_attributes=gate.ui.of_child(run.start.agent),
                static_summary=label(summary),
            )
        await workflow.wait_condition(
            lambda: id in self._ended or bool(gate.close_reason) or workflow.random_seed() != seed
        )
        self._ended.discard(id)
        if gate.close_reason:
            with suppress(FailureError):  # It has ended, or never began.
                reason = with_parent(workflow.info().workflow_id)
                await workflow.get_external_workflow_handle(id).cancel(reason=reason)

    async def until_one_ends(self, seed: int) -> None:
        await workflow.wait_condition(lambda: bool(self._ended) or workflow.random_seed() != seed)
        self._ended.clear()
