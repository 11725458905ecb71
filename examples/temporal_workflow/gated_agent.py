"""A Pydantic AI agent in your own Temporal workflow. Sayso adds the lines marked `# +`."""

import asyncio
import uuid

from pydantic_ai import Agent
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, TemporalDurability
from temporalio import workflow
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.worker import Worker

from sayso.integrations.pydantic_ai import Gate  # +

agent = Agent(
    "openai:gpt-5.6",
    name="support",
    capabilities=[
        TemporalDurability(),
        Gate(read_only=["find_order"]),  # +
    ],
)


@agent.tool_plain
def find_order(order_id: str) -> dict:
    """Look an order up."""
    return {"id": order_id, "total": 300}


@agent.tool_plain
def refund(order_id: str, amount: float) -> str:
    """Pay money back."""
    return f"Refunded {amount:.2f} on {order_id}."


@workflow.defn
class Support:
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self, task: str) -> str:
        return (await agent.run(task)).output


async def main() -> None:
    options = {"target_host": "127.0.0.1:7233", **ClientConfig.load_client_connect_config()}
    client = await Client.connect(**options, plugins=[PydanticAIPlugin()])
    async with Worker(client, task_queue="support", workflows=[Support]):
        task, id = "Refund order A1 in full.", f"support-{uuid.uuid4()}"
        print(await client.execute_workflow(Support.run, task, id=id, task_queue="support"))


if __name__ == "__main__":
    asyncio.run(main())
