"""Pydantic AI on Temporal, waiting on a signal under a timer."""

from datetime import timedelta

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from benchmarks.contenders import doorbell
    from benchmarks.contenders.pydantic_agent import LIMITS, agent


@workflow.defn(name="Support")
class Support:
    __pydantic_ai_agents__ = (agent,)

    def __init__(self) -> None:
        self._approved = False

    @workflow.run
    async def run(self, input: str) -> str:
        return (await agent.run(input, usage_limits=LIMITS)).output

    async def until_approved(self) -> None:
        doorbell.ring()
        await workflow.wait_condition(lambda: self._approved, timeout=timedelta(days=1))
        self._approved = False

    @workflow.signal
    def approve(self) -> None:
        self._approved = True
