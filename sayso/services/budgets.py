"""Listing budgets and their usage."""

from sayso.core.calls.budgets import Budget
from sayso.core.errors import NotFound
from sayso.core.people.principals import Principal
from sayso.core.requests.seats import may_vote
from sayso.core.wording.text import did_you_mean
from sayso.runtime.runtime import Runtime


async def list_budgets(
    runtime: Runtime, viewer: Principal, most: int, only: str | None = None
) -> list[Budget]:
    """List up to `most` budgets of each rule, fullest first. An unused rule gets one empty budget.

    Budgets reveal tenants and sums, so only admins and the rule's approvers see them.
    """
    policy, now, found = runtime.config.policy, await runtime.now(), []
    rules = {
        name: (rule, rule.budget)
        for name, rule in policy.rules.items()
        if rule.budget and (terms := policy.terms_of(name))
        if viewer.admin or may_vote(terms, viewer, ())
    }
    if only and only not in rules:
        hint = did_you_mean(only, rules)
        raise NotFound(f"No rule {only!r} has a budget that {viewer.name} can see.{hint}")
    for name, (rule, budget) in rules.items():
        if only in (None, name):
            empty = Budget(rule=name, max=budget.max, per=budget.seconds, left=budget.max)
            found += await runtime.ledger.budgets.usage(empty, rule.shape, now, most) or [empty]
    return found
