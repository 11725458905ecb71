"""A small agent whose tools log what they did."""

import json

from sayso import Agent, ask_human, tool
from sayso.agents.scripted import call, scripted

REFUND = call("refund", order_id="A1", amount=300)


def echo(seen):
    """A last turn: the run's output is what the model was told, as JSON."""
    return json.dumps(seen.results)


def told(run):
    return json.loads(run["output"])


class Shop:
    def __init__(self):
        self.refunds = []
        self.sent = []

        @tool(read_only=True)
        async def find_order(order_id: str) -> dict:
            return {"id": order_id, "total": 300}

        @tool
        async def refund(order_id: str, amount: float) -> str:
            self.refunds.append(amount)
            return f"Refunded {amount:g} on {order_id}."

        @tool(requires_approval=False)
        async def send_confirmation(text: str) -> str:
            self.sent.append(text)
            return "Sent."

        self.tools = [find_order, refund, send_confirmation, ask_human]

    def agent(self, *turns, tools=(), name="support", **options):
        """The turns, and then `echo`."""
        return Agent(name, scripted(*turns, echo), tools=[*self.tools, *tools], **options)
