"""A plain Temporal workflow whose refund waits for a person. Sayso adds the lines marked `# +`."""

import asyncio
import uuid
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.worker import Worker

from sayso.temporal import report, request_approval  # +


@activity.defn
async def pay_back(refund: dict) -> str:
    return f"Refunded {refund['amount']:.2f} on {refund['order_id']}."


@workflow.defn
class Refund:
    @workflow.run
    async def run(self, refund: dict) -> str:
        outcome = await request_approval("refund", refund)  # +
        if not outcome:  # +
            return outcome.message  # +
        refund = outcome.arguments  # +
        result = await workflow.execute_activity(
            pay_back, refund, start_to_close_timeout=timedelta(seconds=30)
        )
        await report(outcome, result=result)  # +
        return result


async def main() -> None:
    options = {"target_host": "127.0.0.1:7233", **ClientConfig.load_client_connect_config()}
    client = await Client.connect(**options)
    async with Worker(client, task_queue="refunds", workflows=[Refund], activities=[pay_back]):
        refund, id = {"order_id": "A1", "amount": 300}, f"refund-{uuid.uuid4()}"
        print(await client.execute_workflow(Refund.run, refund, id=id, task_queue="refunds"))


if __name__ == "__main__":
    asyncio.run(main())
