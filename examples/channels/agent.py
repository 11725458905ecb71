"""An agent that proposes one refund. Its model is scripted, so it needs no key."""

from sayso import Agent, tool
from sayso.agents.scripted import call, scripted


@tool
def refund(order_id: str, amount: float) -> str:
    """Pay money back."""
    return f"Refunded {amount:.2f} on {order_id}."


model = scripted(call("refund", order_id="A1", amount=300), lambda seen: seen.results[0])
support = Agent("support", model=model, tools=[refund])
