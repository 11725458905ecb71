"""An agent as it is deployed, with a real model. Its tests replace only the model."""

from sayso import Agent, ask_human, tool

PAID: list[tuple[str, float]] = []


@tool
def refund(order_id: str, amount: float) -> str:
    """Pay money back."""
    PAID.append((order_id, amount))
    return f"Refunded {amount:g} on {order_id}."


support = Agent(
    "support",
    model="openai:gpt-5.6",
    instructions="Help customers with their orders.",
    tools=[refund, ask_human],
)
