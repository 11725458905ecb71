"""Working out a call's charge against a budget, and in-memory budgets for simulations."""

import math
from collections import Counter, defaultdict, deque
from datetime import datetime, timedelta

from sayso.core.calls import budgets
from sayso.core.calls.budgets import Shortfall
from sayso.core.calls.verdicts import Charge, Terms
from sayso.policy.conditions import ConditionError, Inputs, expression
from sayso.policy.rules import Rule

_Key = tuple[str, str, str | None]


def charge_of(rule: Rule, inputs: Inputs, asking: Terms) -> Charge:
    """Work out what a call takes from a rule's budget, or raise `ConditionError`.

    `asking` holds the terms on which people are asked if the charge does not fit the budget.
    """
    budget = rule.budget
    assert budget
    amount = expression(budget.sum).value(inputs)
    if isinstance(amount, bool) or not isinstance(amount, int | float):
        raise ConditionError("its `sum` is not a number")
    if not math.isfinite(amount):
        raise ConditionError("its `sum` is NaN or infinite")
    if amount < 0:  # It would refill the budget.
        raise ConditionError("its `sum` is negative")
    by = expression(budget.by).value(inputs) if budget.by else ""
    if isinstance(by, float) and by.is_integer():
        by = int(by)
    if isinstance(by, bool) or not isinstance(by, str | int):
        raise ConditionError("its `by` is neither text nor a whole number")
    return Charge(
        rule=rule.label,
        shape=rule.shape,
        max=budget.max,
        per=budget.seconds,
        by=str(by),
        amount=amount,
        terms=asking,
    )


class SimulatedBudgets:
    """In-memory budgets for trying a policy on past calls. Give it the calls oldest first."""

    def __init__(self) -> None:
        self._used: Counter[_Key] = Counter()
        self._taken: dict[_Key, deque[tuple[datetime, int]]] = defaultdict(deque)

    def take(
        self, charges: tuple[Charge, ...], run_id: str | None, at: datetime
    ) -> list[Shortfall]:
        """Take all of a call's charges, or take none and say which do not fit."""
        keyed = {(c.rule, c.by, None if c.per else run_id): c for c in charges}
        found: list[Shortfall] = []
        for key, charge in keyed.items():
            taken = self._taken[key]
            while charge.per and taken and taken[0][0] <= at - timedelta(seconds=charge.per):
                self._used[key] -= taken.popleft()[1]
            if charge.per is None and run_id is None:
                found.append(Shortfall(charge, None))
            else:
                found += filter(None, [budgets.shortfall(charge, self._used[key])])
        for key, charge in () if found else keyed.items():
            self._taken[key].append((at, budgets.to_units(charge.amount)))
            self._used[key] += budgets.to_units(charge.amount)
        return found
