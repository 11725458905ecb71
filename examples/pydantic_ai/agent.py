"""A Pydantic AI agent with dependencies and a typed answer. Only the last statement is Sayso's."""

from dataclasses import dataclass

from pydantic import BaseModel
from pydantic_ai import Agent, RunContext

import sayso


@dataclass
class Payments:
    idempotency_key: str


class Outcome(BaseModel):
    refunded: float
    message: str


agent = Agent(
    "openai:gpt-5.6", instructions="Settle the claim.", deps_type=Payments, output_type=Outcome
)


@agent.tool_plain
def find_order(order_id: str) -> dict:
    """Look an order up."""
    return {"id": order_id, "total": 300}


@agent.tool
def refund(ctx: RunContext[Payments], order_id: str, amount: float) -> str:
    """Pay money back."""
    return f"Refunded {amount:.2f} on {order_id}, as payment {ctx.deps.idempotency_key}."


support = sayso.adopt(
    agent, name="support", read_only=["find_order"], deps=lambda ctx: Payments(ctx.idempotency_key)
)
