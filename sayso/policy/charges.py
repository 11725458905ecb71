"""What a call would take from a rule's budget."""

import math

from sayso.core.verdicts import Charge, Terms
from sayso.policy.conditions import ConditionError, Inputs, expression
from sayso.policy.rules import Rule


def charge_of(rule: Rule, inputs: Inputs, asking: Terms) -> Charge:
    """Work out the charge, or raise `ConditionError`. `asking` is for when it does not fit."""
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
