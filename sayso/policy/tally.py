"""Budgets kept in memory, for trying a policy on past calls."""

from collections import Counter, defaultdict, deque
from datetime import datetime, timedelta

from sayso.core import budgets
from sayso.core.budgets import Shortfall
from sayso.core.verdicts import Charge

_Key = tuple[str, str, str | None]


class Tally:
    """It must be given calls oldest first."""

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
