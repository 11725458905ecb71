"""A user's workflow that runs an agent with a `Gate`. As a program, it is that user's worker."""

import asyncio
import json
import sys

from pydantic_ai.durable_exec.temporal import PydanticAIPlugin
from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    from tests.support.gated_agent import AGENTS


@workflow.defn
class Errand:
    __pydantic_ai_agents__ = tuple(AGENTS.values())

    @workflow.run
    async def run(self, agent: str, calls: list) -> list[str]:
        """Return the calls' results as the model read them."""
        return json.loads((await AGENTS[agent].run(json.dumps(calls))).output)


async def main(address, queue):
    client = await Client.connect(address, plugins=[PydanticAIPlugin()])
    await Worker(client, task_queue=queue, workflows=[Errand], max_cached_workflows=0).run()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
