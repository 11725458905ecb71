from pydantic import PositiveFloat

from sayso import Agent, ask_human, tool


@tool(read_only=True)
def find_order(order_id: str) -> dict:
    """Look an order up."""
    return {"id": order_id, "total": 300}


@tool
def refund(order_id: str, amount: PositiveFloat) -> str:
    """Pay money back."""
    return f"Refunded {amount:g} on {order_id}."


support = Agent(
    "support",
    model="openai:gpt-5.6",
    instructions="Help customers with their orders.",
    tools=[find_order, refund, ask_human],
)
