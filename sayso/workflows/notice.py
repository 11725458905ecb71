"""Delivering one notice to one channel."""

from datetime import timedelta

from temporalio import workflow

from sayso.core.messages import NOTICE_WORKFLOW, Step
from sayso.core.notices import Notice
from sayso.workflows.steps import HEARTBEAT_TIMEOUT, PATIENT_RETRY


@workflow.defn(name=NOTICE_WORKFLOW)
class Delivery:
    @workflow.run
    async def run(self, notice: Notice) -> str:
        """Returns sent, skipped or failed."""
        # The activity counts a channel's failures and gives up. Temporal's own count would
        # include outages of the ledger and restarts of the worker.
        status: str = await workflow.execute_activity(
            Step.DELIVER,
            notice,
            start_to_close_timeout=timedelta(hours=1),
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=PATIENT_RETRY,
        )
        return status
