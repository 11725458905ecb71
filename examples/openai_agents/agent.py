"""Two OpenAI Agents SDK agents, joined by a handoff. Only the last statement is Sayso's."""

from agents import Agent, function_tool

import sayso


@function_tool
def find_order(order_id: str) -> dict:
    """Look an order up."""
    return {"id": order_id, "total": 300}


@function_tool
def refund(order_id: str, amount: float) -> str:
    """Pay money back."""
    return f"Refunded {amount:.2f} on {order_id}."


billing = Agent("Billing", instructions="Settle the claim.", tools=[refund])
triage = Agent(
    "Triage", instructions="Leave refunds to Billing.", tools=[find_order], handoffs=[billing]
)

support = sayso.adopt(triage, name="support", read_only=["find_order"])
