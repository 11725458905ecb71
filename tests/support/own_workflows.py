"""A user's workflow. The sandbox imports this file afresh, with nothing passed through."""

import asyncio

from temporalio import workflow

from sayso.temporal import ask, request_approval


@workflow.defn
class Asker:
    @workflow.run
    async def run(self, queue: str, requests: list[dict], give_up: float) -> list[dict]:
        outcomes = []
        for request in requests:
            asking = (ask if "question" in request else request_approval)(
                **request, task_queue=queue
            )
            try:
                outcome = await asyncio.wait_for(asking, give_up or None)
            except TimeoutError:
                await workflow.wait_condition(lambda: False)
            outcomes.append({**outcome.model_dump(), "true": bool(outcome)})
        return outcomes
