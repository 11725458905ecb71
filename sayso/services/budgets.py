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
    """List the usage of each rule's budgets, fullest first, or only of the rule named `only`.

    A rule has a budget for each value of its `by`, and up to `most` of those are listed. A rule
    that has spent nothing is listed once, with nothing used. Budgets reveal tenants and sums, so
    only admins and the rule's approvers see them.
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
