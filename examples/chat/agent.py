"""A shop's support agent. Set MODEL, and MODEL_URL for a local server, to use a real model."""

import os
import re

from sayso import Agent, ToolContext, tool
from sayso.agents.scripted import Seen, call, scripted

ORDERS = {"A1": ("a mug", 30), "B2": ("a television", 900)}


@tool(read_only=True)
def list_orders() -> list[dict]:
    """List the customer's orders, with their totals in euros."""
    return [{"id": id, "item": item, "total": total} for id, (item, total) in ORDERS.items()]


@tool(preview=lambda order_id, amount: f"Refund {amount:g} euros on order {order_id}?")
def refund(order_id: str, amount: float, ctx: ToolContext) -> str:
    """Refund an order."""
    print(f"Refunded {amount:g} to {ctx.end_user}. Files: {[file.name for file in ctx.files]}")
    return f"Refunded {amount:g} euros on order {order_id}."


def play(seen: Seen):
    """Stand in for a model, so that the example needs no key."""
    said = [text for text in (seen.input, *seen.messages) if "[Attached" not in text][-1]
    news = said.splitlines()[-1] if "has now ended" in said else " ".join(seen.results)
    if "still waits" in news or "No outcome yet" in news:
        return "Your refund still waits for a decision. I will tell you here as soon as it comes."
    if news.startswith("Refunded"):
        return f"Good news. {news} It should reach your account within three days."
    if news:
        return f"I am sorry, but that refund was not made. {news.partition(': ')[2]}"
    for id, (item, total) in ORDERS.items():
        if re.search(rf"\b({id}|{item[2:]})\b", said, re.IGNORECASE):
            words = f"I am sorry about that. I will ask for a refund of {total} euros for {item}."
            return [words, call("refund", order_id=id, amount=total)]
    return "Hello! You have ordered a mug and a television. Which one would you like to return?"


support = Agent(
    "support",
    model=os.environ.get("MODEL") or scripted(play, pace=0.08),
    base_url=os.environ.get("MODEL_URL"),
    instructions="You help a shop's customers with refunds. Look up the order first. Be brief.",
    tools=[list_orders, refund],
)
