"""What the workers of every release serve. Tools write to a log that Sayso never sees."""

import asyncio
import json
import os
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel, field_validator

from sayso import Agent, Ask, ToolContext, ask_human, tool
from sayso.agents.scripted import call, scripted


def effect(ctx, what):
    with Path("effects").open("a") as log:
        print(ctx.run_id, what, file=log)


@tool
def refund(case: str, amount: int, ctx: ToolContext) -> str:
    effect(ctx, amount)
    return f"Refunded {amount}."


@tool
def wire(amount: Decimal, fee: Decimal, ctx: ToolContext) -> str:
    effect(ctx, f"{amount}+{fee}")
    return "Wired."


@tool(requires_approval=False)
def book(ctx: ToolContext) -> str | Ask:
    return f"Booked {ctx.answers[0]}." if ctx.answers else Ask("Which day?")


@tool(requires_approval=False, timeout=0.2)
async def hang(ctx: ToolContext) -> str:
    effect(ctx, "began")
    await asyncio.Event().wait()


@tool(timeout=600)
async def linger(ctx: ToolContext) -> str:
    effect(ctx, "began")
    await asyncio.Event().wait()


class Address(BaseModel):
    town: str

    @field_validator("town")
    @classmethod
    def _is_served(cls, town):
        if town == "Nowhere":
            raise ValueError("nobody delivers there")
        return town


@tool(requires_approval=False)
def deliver(ctx: ToolContext) -> str | Ask:
    return f"To {ctx.answers[0].town}." if ctx.answers else Ask("Where?", form=Address)


def follow(seen):
    """The input lists the turns, each a list of calls."""
    turns = json.loads(seen.input)
    if seen.step == len(turns):
        return " ".join(seen.results)
    return [call(name, **arguments) for name, arguments in turns[seen.step]]


tools = [refund, wire, book, hang, linger, deliver, ask_human]
if os.environ["UPGRADE_FROM"] != "0.1.0":  # It had no sub-agents.
    tools.append(Agent("clerk", scripted(follow), tools=[refund]))
support = Agent("support", scripted(follow), tools=tools)
