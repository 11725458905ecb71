"""Refunds each amount in its input, one after another. The model is a script."""

from sayso import Agent, tool
from sayso.testing import call, scripted

paid = {"A1": 9000.0}


def what_is_left(order_id: str, amount: float) -> str:
    return f"{paid[order_id] - amount:g} of {order_id} stays paid."


@tool(preview=what_is_left)
def refund(order_id: str, amount: float) -> str:
    """Pay money back."""
    paid[order_id] -= amount
    return f"Refunded {amount:g}."


def next_refund(seen):
    amounts = seen.input.split()
    if seen.step < len(amounts):
        return call("refund", order_id="A1", amount=amounts[seen.step])
    return f"{paid['A1']:g} stays paid."


refunds = Agent("refunds", model=scripted(next_refund), tools=[refund])
