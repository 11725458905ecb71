"""Budgets: their arithmetic, their usage, and the verdict on a call that does not fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from sayso.core.base import Record
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Charge, Terms, with_terms
from sayso.core.masking.masks import MASK, Masked
from sayso.core.wording.durations import format_duration
from sayso.core.wording.text import shorten, union, visible

# Sums are kept in whole millionths, so that ten charges of 0.1 fill a budget of 1 exactly.
_UNITS = 1_000_000
MAX_BUDGET = 10**12
"""The largest budget. Counted in millionths, it still fits a 64-bit column."""


def to_units(amount: float) -> int:
    """Convert to millionths, rounding up. Noise in a float's last digits is ignored."""
    return math.ceil(Decimal(f"{amount:.15g}") * _UNITS)


def from_units(units: int) -> float:
    return units / _UNITS


def figure(amount: float) -> str:
    """Write an amount as in `5,000` or `12.5`."""
    return f"{Decimal(f'{amount:.15g}'):,f}"


def period(per: float | None) -> str:
    return "in one run" if per is None else f"in any {format_duration(per)}"


class Budget(Record):
    """The usage of one budget. A rule has a separate budget for each value of its `by`."""

    rule: str
    by: Masked | None = None
    run_id: str | None = None
    session: str | None = None
    max: float
    per: float | None = None
    """The length of its window in seconds, or None for a budget per run."""
    used: float = 0
    left: float
    calls: int = 0
    frees_at: datetime | None = None
    """When its oldest charge stops counting."""


@dataclass(frozen=True)
class Shortfall:
    """A charge that does not fit, with the millionths that its budget has left."""

    charge: Charge
    left: int | None
    """None if the budget is per run, and the call belongs to no run or session."""


def shortfall(charge: Charge, used: int) -> Shortfall | None:
    left = to_units(charge.max) - used
    return Shortfall(charge, max(left, 0)) if to_units(charge.amount) > left else None


def label(charge: Charge, subject: Subject) -> Masked:
    """Return the value of a charge's `by`, masked and shortened."""
    text = Masked(MASK) if charge.by in subject.secrets else subject.scrub(charge.by)
    return shorten(visible(text), 200)


def overdrawn(subject: Subject, shortfalls: Sequence[Shortfall]) -> Subject:
    """Change an allowed call's verdict to ask, with the exceeded budgets as the reason.

    In the mode `dry_run`, the call is denied instead.
    """
    assert subject.verdict
    terms: list[Terms] = []
    for each in shortfalls:
        charge = each.charge
        why = _why(charge, each.left, label(charge, subject))
        terms = with_terms(terms, charge.terms.but(budget=why), charge.terms.fingerprint[:6])
    reason = " ".join(union(each.budget or "" for each in terms))
    rules = union(each.charge.rule for each in shortfalls)
    verdict = subject.verdict.but(reason=reason, rules=rules, charges=())
    if verdict.mode == "dry_run":  # A dry run asks nobody.
        return subject.but(verdict=verdict.but(effect="deny"))
    return subject.but(verdict=verdict.but(effect="ask", terms=tuple(terms)))


def _why(charge: Charge, left: int | None, by: Masked) -> str:
    budget = f"budget of rule {charge.rule!r}" + (f" for {by}" if by else "")
    if left is None:
        return f"The {budget} is for one run, and this call belongs to no run or session."
    rest = f"{figure(from_units(left))} left of {figure(charge.max)} {period(charge.per)}"
    return f"The call does not fit the {budget}, which had {rest}."
