"""The agent and the config that recordings are made with.

Committed ledgers hold runs of this agent, so add to it freely but change nothing that is here.
"""

import asyncio
import json

from pydantic import BaseModel, field_validator

from sayso import Agent, Ask, ToolContext, ask_human, tool
from sayso.agents.models.failures import ModelFailure
from sayso.agents.scripted import call, scripted
from tests.support.flag import Flag

ISSUER = "https://id.invalid"


def refund(case, amount=300):
    """`case` picks the rule."""
    return ["refund", {"case": case, "amount": amount}]


def _rule(case, effect="ask", **terms):
    return {
        "name": case,
        "tool": "refund",
        "when": f"args.case == '{case}'",
        "effect": effect,
        **terms,
    }


def config(webhook_url):
    return {
        "timeout": "365d",
        "services": {"backend": {"agents": ["*"], "end_users": True}},
        "channels": {"hook": {"type": "webhook", "url": webhook_url, "can_decide": True}},
        "oidc": {
            "issuer": ISSUER,
            "client_id": "a",
            "client_secret": "b",
            "groups": {"Ops": "ops"},
        },
        "rules": [
            _rule("petty", "allow", budget={"sum": "args.amount", "max": 500, "per": "365d"}),
            _rule("handed", approvers=["ben"], delegation=True),
            {"tool": "pay", "when": "facts.owner == ''", "effect": "allow"},
            {"tool": "pay", "when": "facts.owner != ''", "effect": "ask"}
            | {"approvers_from": "facts.owner", "approvers": ["directors"]},
            _rule("plain"),
            _rule("allowed", "allow"),
            _rule("denied", "deny"),
            _rule("brief", timeout="0.3s"),
            _rule("fatal", timeout="0.3s", on_timeout="stop"),
            _rule("pair", approvers=["finance"], quorum=2),
            _rule("crowd", quorum=4),
            _rule("judged", decider="auto_approve"),
            _rule("told", notify=["hook"]),
            _rule("nagging", remind_every="1s"),
            _rule(
                "slow",
                approvers=["finance"],
                escalate=[{"after": "0.5s", "approvers": ["directors"], "notify": ["hook"]}],
            ),
        ],
    }


class Address(BaseModel):
    town: str

    @field_validator("town")
    @classmethod
    def _is_served(cls, town):
        if town == "Nowhere":
            raise ValueError("nobody delivers there")
        return town


class World:
    """A run's input is its turns, as JSON: lists of calls, or the word `fail`."""

    def __init__(self):
        self.refunds = []
        self.balance = 100
        self.owners = [""]
        """What each next lookup finds. The last stays."""
        self.release, self.sent = Flag(), Flag()

        @tool
        async def refund(case: str, amount: float) -> str:
            self.refunds.append(amount)
            return f"Refunded {amount:g}."

        @tool(read_only=True)
        async def find_order() -> str:
            return "Order A1."

        @tool(preview=lambda: f"Pays out {self.balance}.")
        async def close_account() -> str:
            return "Closed."

        @tool(requires_approval=False)
        async def book(ctx: ToolContext) -> str | Ask:
            return f"Booked {ctx.answers[0]}." if ctx.answers else Ask("Which day?")

        @tool(requires_approval=False, timeout=0.2)
        async def hang() -> str:
            await asyncio.Event().wait()

        # A sync tool cannot be stopped at its timeout, so its result can come late.
        @tool(requires_approval=False, timeout=0.2)
        def dawdle() -> str:
            self.release.block()
            return "Done at last."

        @tool
        async def transfer() -> str:
            await self.sent.wait()
            return "Sent."

        tools = [refund, find_order, close_account, book, hang, dawdle, transfer, ask_human]

        @tool(facts=lambda: {"owner": self.owners.pop(0) if self.owners[1:] else self.owners[0]})
        async def pay() -> str:
            return "Paid."

        tools.append(pay)
        self.agent = Agent("support", scripted(_follow), tools=tools)

        @tool(requires_approval=False)
        async def deliver(ctx: ToolContext) -> str | Ask:
            return f"To {ctx.answers[0].town}." if ctx.answers else Ask("Where?", form=Address)

        below = [self.agent, deliver, refund, ask_human]
        self.lead = Agent("lead", scripted(_lead), tools=below, output_type=list[str])
        self.chat = Agent("chat", scripted(_chat), tools=[refund])


def _follow(seen):
    turns = json.loads(seen.input)
    if seen.step == len(turns):
        return " ".join(seen.results)
    if turns[seen.step] == "fail":
        raise ModelFailure("The key is wrong.")
    return [call(name, **arguments) for name, arguments in turns[seen.step]]


def _lead(seen):
    """As `_follow`, but its answer is typed, and holds its last results and its messages."""
    if seen.step < len(json.loads(seen.input)):
        return _follow(seen)
    return call("final_result", response=[*seen.results, *seen.messages])


def _chat(seen):
    """As `_follow`, but it has an answer for any number of messages after its turns."""
    return _follow(seen) if seen.step < len(json.loads(seen.input)) else "Hello."
