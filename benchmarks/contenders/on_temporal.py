"""The worker and the client side of both Temporal peers."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from temporalio.client import Client
from temporalio.worker import Worker

from benchmarks.contenders import trace
from benchmarks.contenders.doorbell import Doorbell


class Runs:
    def __init__(self, client: Client, queue: str, doorbell: Doorbell) -> None:
        self._client, self._queue = client, queue
        self.until_waiting = doorbell.until_rung

    async def start(self, id: str, input: str) -> None:
        # Not the default, but it is one argument, and Sayso asks for it too.
        await self._client.start_workflow(
            "Support", input, id=id, task_queue=self._queue, request_eager_start=True
        )

    async def approve(self, id: str) -> None:
        await self._client.get_workflow_handle(id).signal("approve")

    async def result(self, id: str) -> str:
        return await self._client.get_workflow_handle(id).result()


@asynccontextmanager
async def opened(peer: str, role: str) -> AsyncIterator[Runs]:
    plugins, registered = _parts(peer)
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=plugins)
    doorbell, queue = Doorbell(), peer
    if slots := os.environ.get(trace.SLOTS):  # All else is as the SDK has it.
        registered["max_concurrent_activities"], queue = int(slots), f"{peer}-{slots}"
    async with AsyncExitStack() as stack:
        if role != "worker":
            await doorbell.listen()
        if role != "api":
            await stack.enter_async_context(Worker(client, task_queue=queue, **registered))
        yield Runs(client, queue, doorbell)


def _parts(peer: str) -> tuple[list[Any], dict[str, Any]]:
    if peer == "hand-written":
        from benchmarks.contenders.hand_written import Support, look_up, refund, take_turn

        return [], {"workflows": [Support], "activities": [take_turn, look_up, refund]}

    from pydantic_ai.durable_exec.temporal import PydanticAIPlugin

    from benchmarks.contenders import pydantic_workflow

    return [PydanticAIPlugin()], {"workflows": [pydantic_workflow.Support]}
