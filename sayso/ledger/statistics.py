"""How long requests wait, and how each rule's requests end."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

import sqlalchemy as sa

from sayso.core.people import Principal
from sayso.core.requests import RequestState
from sayso.ledger import values
from sayso.ledger.database import Store, Tx, reads
from sayso.ledger.schema import calls, requests
from sayso.ledger.visibility import sees_request

Outcome = Literal["approved", "edited", "rejected", "expired", "automatic"]
MOST_READ = 5000
_PEOPLE = ("person", "channel")


@dataclass
class Tally:
    """One rule's requests. `waits` has the seconds that people took over those they decided."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    waits: list[float] = field(default_factory=list)

    @property
    def decided(self) -> int:
        return len(self.waits)

    @property
    def approval_rate(self) -> float | None:
        """The share of people's decisions that approved the call as it was."""
        return self.outcomes["approved"] / self.decided if self.decided else None


@dataclass
class Settled:
    count: int = 0
    expired: int = 0
    waits: list[float] = field(default_factory=list)
    """Seconds from opening to settling, for each request that a person settled."""
    rules: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))


class Statistics(Store):
    """Each figure covers only the requests that the viewer may see."""

    @reads
    def pending_by_age(
        self, tx: Tx, viewer: Principal, now: datetime, limits: Sequence[float]
    ) -> list[int]:
        """How many are under each age in seconds, and not under the one before; then the rest."""
        younger = (requests.c.created_at > now - timedelta(seconds=limit) for limit in limits)
        query = sa.select(*(sa.func.count().filter(young) for young in younger), sa.func.count())
        totals = tx.first(query.where(requests.c.status == "pending", sees_request(viewer)))
        return [total - before for before, total in zip([0, *totals], totals, strict=False)]

    @reads
    def settled(self, tx: Tx, viewer: Principal, since: datetime) -> Settled:
        """The latest `MOST_READ` requests settled since then, less those that never waited."""
        query = sa.select(requests.c.state).where(
            requests.c.settled_at >= since,
            requests.c.expires_at > requests.c.created_at,
            sees_request(viewer),
        )
        found = Settled()
        for row in tx.execute(query.order_by(requests.c.settled_at.desc()).limit(MOST_READ)).all():
            state = RequestState.model_validate_json(row.state)
            found.count += 1
            found.expired += state.status == "expired"
            if state.settled_by and state.decisions[-1].role in _PEOPLE:
                found.waits.append(_wait(state, state.decisions[-1].at))
            for rule, outcome, at in _outcomes(tx, state) if state.kind == "approval" else ():
                found.rules[rule].outcomes[outcome] += 1
                if at:
                    found.rules[rule].waits.append(_wait(state, at))
        return found


def _wait(state: RequestState, until: datetime) -> float:
    return max(0, (until - state.opened_at).total_seconds())


def _outcomes(tx: Tx, state: RequestState) -> Iterator[tuple[str, Outcome, datetime | None]]:
    """What happened under each rule, and when a person made it so."""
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
    if edits:
        # An edit can take a call out of the rule that caught it, which is that rule at work.
        ref = tx.execute(sa.select(calls.c.proposed).where(calls.c.id == state.call_id)).scalar()
        verdict = values.subject(tx, ref).verdict if ref else None
        for terms in verdict.terms if verdict else ():
            if all(terms.name != rule.name for rule in state.rules):
                yield terms.name, "edited", edits[0].at
