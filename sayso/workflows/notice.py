"""Delivering one notice to one channel."""

from datetime import timedelta

from temporalio import workflow

from sayso.core.requests.notices import Notice
from sayso.core.wire.lanes import Lane
from sayso.core.wire.names import NOTICE_WORKFLOW, Activity
from sayso.workflows.calling import RETRY_FOREVER


@workflow.defn(name=NOTICE_WORKFLOW)
class DeliverNotice:
    @workflow.run
    async def run(self, notice: Notice) -> str:
        """Deliver the notice, and return `sent`, `skipped` or `failed`."""
        # The activity counts a channel's failures and gives up. Temporal's own count would
        # include outages of the ledger and restarts of the worker.
        status: str = await workflow.execute_activity(
            Activity.DELIVER_NOTICE,
            notice,
            task_queue=Lane.GATE.task_queue(workflow.info().task_queue),
            start_to_close_timeout=timedelta(hours=1),
            retry_policy=RETRY_FOREVER,
        )
        return status
