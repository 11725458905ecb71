"""A user's own worker, whose workflow asks Sayso. It runs on whichever Sayso it imports."""

import asyncio
import os

from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from sayso.temporal import request_approval


@workflow.defn
class Checkout:
    @workflow.run
    async def run(self) -> list:
        outcome = await request_approval("refund", {"case": "plain", "amount": 300})
        return [outcome.status, outcome.arguments]


async def main():
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"])
    runner = UnsandboxedWorkflowRunner()
    await Worker(
        client,
        task_queue="own",
        workflows=[Checkout],
        workflow_runner=runner,
        max_cached_workflows=0,
    ).run()


if __name__ == "__main__":
    asyncio.run(main())
