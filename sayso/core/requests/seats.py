"""Seats: who may vote on a rule, and in whose place.

Each person whom a rule names owns one seat. The seat's holder is that person, or whoever the seat
was reassigned to. The holder's deputy may fill it too. Once a vote fills a seat, the voter, the
holder and the owner all count as having voted on that rule, so that nobody is counted twice.
"""

from typing import NamedTuple

from sayso.core.calls.verdicts import Terms
from sayso.core.people.principals import Principal, Someone
from sayso.core.requests.state import RequestState, RuleState
from sayso.core.wording.text import union

Starters = tuple[str, ...]
"""Whoever started or instructed a run."""


class Seat(NamedTuple):
    owner: str
    """The person whom the rule names."""
    holder: Someone

    def stands_for(self, voter: Someone) -> tuple[str, ...]:
        """Name the people in whose place `voter` would fill this seat."""
        return tuple(dict.fromkeys(n for n in (self.holder.name, self.owner) if n != voter.name))


def may_vote(rule: Terms, voter: Principal, starters: Starters) -> bool:
    """Tell whether a rule names this voter directly, and does not bar them as a starter."""
    if voter.role == "channel":
        return rule.quorum == 1 if rule.approvers is None else voter.name in rule.approvers
    return voter.role == "person" and _names(rule, voter) and not is_barred(rule, voter, starters)


def is_barred(rule: Terms, who: Someone, starters: Starters) -> bool:
    """Tell whether the rule's ban on self-approval applies to this person."""
    return not rule.self_approval and any(name in starters for name in who.names)


def held_by(rule: RuleState, who: Someone, starters: Starters) -> list[Seat]:
    """List the seats that a person holds, their own first."""
    if is_barred(rule, who, starters):
        return []
    has_own = _names(rule, who) and rule.reassigned.keys().isdisjoint(who.names)
    given = [owner for owner, holder in rule.reassigned.items() if holder == who.name]
    return [Seat(owner, who) for owner in [who.name] * has_own + given]


def of(rule: RuleState, voter: Principal, starters: Starters) -> list[Seat]:
    """List the seats from which a voter may decide, whether or not they are filled."""
    if voter.role != "person":
        return [Seat(voter.name, voter)] if may_vote(rule, voter, starters) else []
    if is_barred(rule, voter, starters):
        return []
    holders = (voter, *voter.stands_for) if rule.delegation else (voter,)
    found = [seat for holder in holders for seat in held_by(rule, holder, starters)]
    # An admin must not move a seat to a friend, and then get it back as that friend's deputy.
    if any(name in rule.moved_by for name in voter.names):
        return [
            seat
            for seat in found
            if seat.owner == voter.name or not rule.reassigned.get(seat.owner)
        ]
    return found


def is_used(rule: RuleState, *names: str) -> bool:
    """Tell whether any of these people has voted on the rule, or had a vote cast for them."""
    return any(name in rule.votes or name in rule.stood_for for name in names)


def is_free(rule: RuleState, seat: Seat) -> bool:
    return not is_used(rule, seat.owner, *seat.holder.names)


def free(rule: RuleState, voter: Principal, starters: Starters) -> Seat | None:
    """Return the seat that this voter's approval would fill."""
    seats = [] if is_used(rule, *voter.names) else of(rule, voter, starters)
    return next((seat for seat in seats if is_free(rule, seat)), None)


def stood_for(state: RequestState, voter: Principal) -> tuple[str, ...]:
    """Name those in whose place this voter's approval would count."""
    seats = (free(rule, voter, state.starters) for rule in state.unmet)
    return union(*(seat.stands_for(voter) for seat in seats if seat))


def _names(rule: Terms, who: Someone) -> bool:
    return rule.approvers is None or any(n == who.name or n in who.groups for n in rule.approvers)
