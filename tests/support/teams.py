"""A run that asks support, then HR, and then support again."""

from sayso import Agent, tool
from sayso.agents.scripted import call, scripted

CONFIDENTIAL = {"amount": "91234", "comment": "on probation", "result": "payroll-77"}
PEOPLE = {
    "ana": {"admin": True},
    "sue": {"groups": ["support"]},
    "hal": {"groups": ["hr"]},
    "sam": {},
}
RULES = [
    {"tool": "mail", "effect": "ask", "approvers": ["support"]},
    {"tool": "salary", "effect": "ask", "approvers": ["hr"]},
    {"tool": "salary", "when": "args.amount > 100000", "effect": "deny"},
]
SALARY = call("salary", amount=int(CONFIDENTIAL["amount"]))


@tool
def mail(text: str) -> str:
    return "Mailed."


@tool
def salary(amount: int) -> str:
    return f"Set in {CONFIDENTIAL['result']}."


async def two_teams(sayso, shop, *middle, **config):
    """Returns the stack, the run, support's approved request, and HR's pending one."""
    turns = [call("mail", text="First"), *(middle or [SALARY]), call("mail", text="Last"), "Done."]
    agent = Agent("clerk", scripted(*turns), tools=[mail, salary, *shop.tools])
    stack = await sayso(agent, people=PEOPLE, rules=RULES, **config)
    run = await stack.start(by="sam")
    first = await stack.pending(run, tool="mail")
    await stack.approve(first, "sue")
    return stack, run, first, await stack.pending(run, tool="salary")
