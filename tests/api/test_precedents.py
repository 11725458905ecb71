"""Suggested rules from real requests: which decisions count, and whether the rule fits the tool."""

from decimal import Decimal
from typing import Literal

from sayso import tool
from sayso.agents.agent import described
from sayso.agents.scripted import call
from sayso.config import config_from
from sayso.policy.suggesting.suggestions import suggest

SUPPORT = {"name": "support", "tool": "refund", "effect": "ask", "approvers": ["support"]}
FINANCE = {"name": "finance", "tool": "refund", "effect": "ask", "approvers": ["finance"]}


async def test_a_call_is_no_precedent_if_a_grant_met_any_of_its_rules(new_api):
    api = await new_api(rules=[SUPPORT, FINANCE])
    first = await api.ask()
    await api.approve(first, "ben", grant={"scope": "agent"})
    await api.approve(first, "ana")
    assert (await api.approve(await api.ask(), "ana")).json()["status"] == "approved"
    assert len(await api.ledger.precedents.latest()) == 1


async def test_a_rule_for_a_typed_tool_passes_every_check_of_the_config(new_api, shop):
    @tool
    def pay(
        amount: Decimal, to: list[str], why: Literal["late", "lost"], fee: int | None = None
    ) -> str:
        return "Paid"

    def turn(seen):
        return call("pay", amount=seen.input, to=["kim"], why="late")

    rules = [SUPPORT | {"tool": "pay"}]
    api = await new_api(shop.agent(turn, tools=[pay]), rules=rules)
    for amount in ["2001.00", *["19.90", "20.10", "25.00"] * 4]:
        await api.approve(await api.ask(amount))
    past = await api.ledger.precedents.latest()
    (only,) = suggest(api.runtime.config.policy, past, least=5).suggestions
    assert "args.amount >= 19.90 && args.amount <= 2" in only.rule["when"]

    config = config_from(api.config | {"rules": [*rules, only.rule]})
    agents = described(api.agents)
    assert config.problems(agents) + config.warnings(agents) + config.notes(agents) == []
    assert [config.policy.assess(each.call).effect for each in past[:2]] == ["ask", "allow"]
