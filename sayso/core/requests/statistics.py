"""How long requests waited, and how each rule's requests ended."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from sayso.core.calls.verdicts import Terms
from sayso.core.requests.state import RequestState

Outcome = Literal["approved", "edited", "rejected", "expired", "automatic"]
_PEOPLE = ("person", "channel")


@dataclass
class Tally:
    """The outcomes under one rule. `waits` has the seconds that each decision by people took.

    A wait runs from the request's opening to the decision by a person or channel. Expiries,
    deciders and grants have no wait, and are not part of the approval rate.
    """

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    waits: list[float] = field(default_factory=list)

    @property
    def decided(self) -> int:
        return len(self.waits)

    @property
    def approval_rate(self) -> float | None:
        """The share of people's decisions that approved the call without an edit."""
        return self.outcomes["approved"] / self.decided if self.decided else None


@dataclass
class Settled:
    """Totals over settled requests, overall and for each rule."""

    count: int = 0
    expired: int = 0
    waits: list[float] = field(default_factory=list)
    """Seconds from opening to settling, for each request that a person settled."""
    rules: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))

    def add(self, state: RequestState, first_terms: Sequence[Terms]) -> None:
        """Count one settled request. `first_terms` are its rules from before any edit."""
        self.count += 1
        self.expired += state.status == "expired"
        if state.settled_by and state.decisions[-1].role in _PEOPLE:
            self.waits.append(_wait(state, state.decisions[-1].at))
        for rule, outcome, at in _outcomes(state, first_terms) if state.kind == "approval" else ():
            self.rules[rule].outcomes[outcome] += 1
            if at:
                self.rules[rule].waits.append(_wait(state, at))


def _wait(state: RequestState, until: datetime) -> float:
    return max(0, (until - state.opened_at).total_seconds())


def _outcomes(
    state: RequestState, first_terms: Sequence[Terms]
) -> Iterator[tuple[str, Outcome, datetime | None]]:
    """Yield each rule's name and outcome, with the time of the decision if people made it."""
    edits = [decision for decision in state.decisions if decision.edited]
    for rule in state.rules:
        counted = [d for d in state.decisions if rule.name in d.rules]
        last = counted[-1] if counted else None
        if last and (last.action == "reject" or rule.met):
            if last.role not in _PEOPLE:
                yield rule.name, "automatic", None
            elif last.action == "reject":
                yield rule.name, "rejected", last.at
            else:
                yield rule.name, "edited" if edits else "approved", last.at
        elif state.status == "expired":
            yield rule.name, "expired", None
    # If an edit took the call out of a rule's reach, count it as edited under that rule.
    for terms in first_terms if edits else ():
        if all(terms.name != rule.name for rule in state.rules):
            yield terms.name, "edited", edits[0].at
