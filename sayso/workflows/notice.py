"""Delivering one notice to one channel."""

from datetime import timedelta

from temporalio import workflow

from sayso.core.messages import NOTICE_WORKFLOW, Step
from sayso.core.notices import Notice
from sayso.workflows.steps import PATIENT_RETRY


@workflow.defn(name=NOTICE_WORKFLOW)
class Delivery:
    @workflow.run
    async def run(self, notice: Notice) -> None:
        await workflow.execute_activity(
            Step.DELIVER,
            notice,
            start_to_close_timeout=timedelta(seconds=120),
            retry_policy=PATIENT_RETRY,
        )
