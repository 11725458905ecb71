"""The span of numbers that many approvals agree on, which no few of them can stretch."""

import math
from collections.abc import Sequence
from decimal import Decimal
from statistics import median_low
from typing import NamedTuple

from sayso.core.json.exact import exact

LEAST_VALUES = 5
"""How many approvals a span needs."""
_STEPS_IN_A_MEDIAN = 5


class Span(NamedTuple):
    low: Decimal
    high: Decimal

    @property
    def reach(self) -> Decimal:
        return max(abs(self.low), abs(self.high))


def usual(values: Sequence[float], parts: Sequence[Sequence[float]] = ()) -> Span:
    """Find the span of at least `LEAST_VALUES` approved numbers.

    The two most extreme values at each end count for nothing, and so do another 2%. `parts` are
    subsets of the values, such as the amounts in each currency. The span fits every part, so that
    approvals of 9,000 yen do not allow 9,000 dollars.
    """
    spans = [_span(values, 2 + len(values) // 50), *(_span(part, 0) for part in parts if part)]
    low, high = max(span.low for span in spans), min(span.high for span in spans)
    if all(isinstance(value, int) for value in values):
        return Span(Decimal(math.ceil(low)), Decimal(math.floor(high)))
    return Span(low, high)


def _span(values: Sequence[float], ignored: int) -> Span:
    """Grow a span from the median, where each value can move an end by only one small step.

    So three approvals of 2,001 beside seventy under 100 add a few steps, and never reach 999.
    """
    ordered = sorted(map(exact, values))
    step = median_low(map(abs, ordered)) / _STEPS_IN_A_MEDIAN
    middle = len(ordered) // 2
    low, high = ordered[(len(ordered) - 1) // 2], ordered[middle]
    for value in ordered[middle + 1 : len(ordered) - ignored]:
        high = min(value, high + step)
    for value in reversed(ordered[ignored : (len(ordered) - 1) // 2]):
        low = max(value, low - step)
    return Span(low, high)
