"""What the workers of both releases serve. Tools write to a log that Sayso never sees."""

import asyncio
import json
from decimal import Decimal
from pathlib import Path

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


def follow(seen):
    """The input lists the turns, each a list of calls."""
    turns = json.loads(seen.input)
    if seen.step == len(turns):
        return " ".join(seen.results)
    return [call(name, **arguments) for name, arguments in turns[seen.step]]


support = Agent("support", scripted(follow), tools=[refund, wire, book, hang, ask_human])
