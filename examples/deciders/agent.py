"""An agent that proposes one refund. Its model is scripted, so it needs no key."""

from sayso import Agent, tool
from sayso.agents.scripted import Seen, call, scripted


@tool
def refund(order_id: str, amount: float, why: str) -> str:
    """Pay money back."""
    return f"Refunded {amount:.2f} on {order_id}."


def propose(seen: Seen) -> call | str:
    words = seen.input.split(maxsplit=2)
    if len(words) < 3:
        return 'Give an order, an amount and a reason, as in "A1 15 The lid is cracked".'
    return call("refund", order_id=words[0], amount=words[1], why=words[2])


support = Agent("support", model=scripted(propose, lambda seen: seen.results[0]), tools=[refund])
