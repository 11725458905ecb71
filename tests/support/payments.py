"""A clerk whose payments have facts, an owner and a budget."""

import json

from sayso import Agent, tool
from sayso.agents.scripted import call, scripted
from tests.support.shop import echo

PETTY = {
    "name": "petty",
    "tool": "pay",
    "when": "args.amount <= 500",
    "effect": "allow",
    "budget": {"sum": "args.amount", "max": 100, "per": "1d"},
}
OWNER = {
    "name": "owner",
    "tool": "pay",
    "when": "args.amount > 500",
    "effect": "ask",
    "approvers_from": "facts.owner",
    "approvers": ["directors"],
}
POLICY = {
    "default": {"effect": "ask", "approvers": ["directors"]},
    "delegation": True,
    "rules": [PETTY, OWNER],
}


def task(*amounts, vendor="acme"):
    """The input of a run that makes these payments in one turn."""
    return json.dumps([["pay", {"vendor": vendor, "amount": amount}] for amount in amounts])


class Books:
    """`vendors` has the facts of each vendor, or a function that gives them."""

    def __init__(self):
        self.paid = []
        self.vendors = {"acme": {"owner": "ben"}, "bolt": {"owner": "cy"}}

        def look_up(vendor: str):
            found = self.vendors[vendor]
            return found() if callable(found) else found

        @tool(facts=look_up, preview=lambda amount: f"Pays {amount:g}.")
        async def pay(vendor: str, amount: float) -> str:
            self.paid.append(amount)
            return f"Paid {amount:g}."

        @tool
        async def sign() -> str:
            return "Signed."

        def act(seen):
            return [call(name, **arguments) for name, arguments in json.loads(seen.input)]

        self.agent = Agent("clerk", scripted(act, echo), tools=[pay, sign])
        self.boss = Agent("boss", scripted(act, echo), tools=[pay, self.agent])
