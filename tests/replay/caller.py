"""A user's own workflow. Sayso's code runs inside it, so its history must replay too."""

from temporalio import workflow

from sayso.temporal import request_approval


@workflow.defn
class Caller:
    @workflow.run
    async def run(self, task_queue: str) -> str:
        arguments = {"case": "plain", "amount": 300}
        return (await request_approval("refund", arguments, task_queue=task_queue)).request_id
