"""Pydantic AI's agent. It is apart from its workflow so that the sandbox does not rebuild it."""

from datetime import timedelta

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, RunContext, Tool
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.durable_exec.temporal import TemporalDurability
from pydantic_ai.usage import UsageLimits
from temporalio import workflow

from benchmarks.contenders import trace
from benchmarks.contenders.work import MODEL, look_up, refund


async def _ask(ctx: RunContext, requests: DeferredToolRequests) -> DeferredToolResults:
    await workflow.instance().until_approved()
    return requests.build_results(approve_all=True)


# By default a model call that is held for over a minute would be made again.
_DURABLE = TemporalDurability(
    model_activity_config={"start_to_close_timeout": timedelta(minutes=10)}
)
LIMITS = UsageLimits(request_limit=trace.MAX_TURNS)
agent = Agent(
    MODEL,
    name="support",
    tools=[look_up, Tool(refund, requires_approval=True)],
    capabilities=[_DURABLE, HandleDeferredToolCalls(handler=_ask)],
)
