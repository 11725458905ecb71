"""Sayso's agents, served by the real commands."""

import os
import time
from typing import Any

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models.wrapper import WrapperModel

from benchmarks.contenders import trace
from benchmarks.contenders.trace import look_up, refund
from sayso import Agent, tool
from sayso.agents.scripted import Seen, call, scripted

support = Agent(
    "support",
    model="bench",
    base_url=os.environ[trace.MODEL_URL],
    tools=[tool(read_only=True)(look_up), refund],
    max_steps=trace.MAX_TURNS,
)


def _refund_many(seen: Seen) -> list[call]:
    return [call("refund", order_id=f"B{n}", amount=30) for n in range(int(seen.input))]


batch = Agent("batch", model=scripted(_refund_many), tools=[refund])


@tool(read_only=True)
async def read_page(number: int) -> str:
    """Read one page, of 4 KB."""
    return f"{number:07} " * 512


def _read_on(seen: Seen) -> call | str:
    """The input is "NAME PAGES"."""
    if seen.step and len(seen.results[0]) < 4096:
        raise ValueError(f"Step {seen.step} did not get a whole page: {seen.results[0]}")
    return (
        call("read_page", number=seen.step) if seen.step < int(seen.input.split()[1]) else "Read."
    )


class _Timed(WrapperModel):
    """Notes when each request begins and ends, so that the model's time can be left out."""

    async def request(self, messages: list[ModelMessage], *rest: Any) -> ModelResponse:
        name = messages[0].parts[0].content.split()[0]
        trace.note(name, time.time_ns())
        response = await super().request(messages, *rest)
        trace.note(name, time.time_ns())
        return response


reader = Agent("reader", model=_Timed(scripted(_read_on)), tools=[read_page], max_steps=100_000)
