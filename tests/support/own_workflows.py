"""A user's workflow. The sandbox imports this file afresh, with nothing passed through."""

import asyncio

from temporalio import workflow

from sayso.temporal import ask, report, request_approval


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


@workflow.defn
class Reporter:
    """Asks for a call unless it is given a request's id, and then sends each report."""

    def __init__(self) -> None:
        self.may_report = False

    @workflow.signal
    def go_on(self) -> None:
        self.may_report = True

    @workflow.run
    async def run(self, queue: str, id: str, reports: list[dict], anew: bool) -> dict:
        outcome = id or await request_approval(
            "pay", {"pin": "hunter2-9"}, secret=["pin"], task_queue=queue
        )
        if anew:
            workflow.continue_as_new(args=[queue, outcome.request_id, reports, False])
        if not outcome:
            return outcome.model_dump()
        await workflow.wait_condition(lambda: self.may_report)
        for each in reports:
            await report(outcome, **each, task_queue=queue if id else None)
        return {}
