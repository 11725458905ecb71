"""A form, and an agent whose tool asks with it."""

from datetime import date
from typing import Literal

from pydantic import BaseModel, Field, field_validator

from sayso import Agent, Ask, ToolContext, ask_human, tool
from sayso.agents.scripted import call, scripted
from tests.support.shop import echo

CODE = call("code")
PICK = call("ask_human", question="Which?", choices=["Red", "Green", "Blue"], multiple=True)
FILLED = {"account": "Travel", "cost_centre": 120, "due": "2027-01-31"}
CODED = "Travel 120 Jan 31 False"


class Coding(BaseModel):
    account: Literal["Travel", "Software"]
    cost_centre: int = Field(ge=100, description="From the budget sheet")
    due: date
    urgent: bool = False

    @field_validator("cost_centre")
    @classmethod
    def _is_open(cls, number):
        if number == 666:
            raise ValueError("that centre is closed")
        return number


def clerk(*turns, **asking):
    @tool(requires_approval=False)
    def code(ctx: ToolContext) -> str | Ask:
        if not ctx.answers:
            return Ask("Code this invoice", **{"form": Coding} | asking)
        coding = ctx.answers[0]
        if not isinstance(coding, Coding):
            return repr(coding)
        return f"{coding.account} {coding.cost_centre} {coding.due:%b %d} {coding.urgent}"

    return Agent("clerk", scripted(*turns or [CODE], echo), tools=[code, ask_human])
