"""Pydantic AI's agent, adopted by Sayso."""

from pydantic_ai import Agent

import sayso
from benchmarks.contenders import trace
from benchmarks.contenders.work import MODEL, look_up, refund

support = sayso.adopt(
    Agent(MODEL, tools=[look_up, refund]),
    name="support",
    read_only=["look_up"],
    max_steps=trace.MAX_TURNS,
)
