"""Seats: who may vote on a rule, and in whose place.

Each person whom a rule names owns one seat. The seat's holder is that person, or whoever the seat
was reassigned to. The holder's deputy may fill it too. Once a vote fills a seat, the voter, the
holder and the owner all count as having voted on that rule, so that nobody is counted twice.

A deputy for several people fills one of their seats. If a later voter needs that seat, the deputy's
vote moves to another, so the order of the votes never decides whether a quorum can be met.
"""

from typing import NamedTuple

from sayso.core.calls.verdicts import Terms
from sayso.core.people.end_users import END_USER
from sayso.core.people.principals import Principal, Someone
from sayso.core.requests.state import Place, RequestState, RuleState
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
    if voter.role == "end_user":  # They instruct their own run, so they count as its starter.
        return END_USER in (rule.approvers or ()) and rule.self_approval
    if voter.role == "channel":
        return rule.quorum == 1 if rule.approvers is None else voter.name in rule.approvers
    named = voter.role == "person" and is_named(rule, voter)
    return named and not is_barred(rule, voter, starters)


def is_named(rule: Terms, who: Someone) -> bool:
    return rule.approvers is None or any(n == who.name or n in who.groups for n in rule.approvers)


def is_barred(rule: Terms, who: Someone, starters: Starters) -> bool:
    """Tell whether the rule's ban on self-approval applies to this person."""
    return not rule.self_approval and any(name in starters for name in who.names)


def is_aside(rule: RuleState, who: Someone) -> bool:
    """Tell whether this person has handed on a seat, and so may not vote, even as a deputy."""
    return any(name in rule.aside or name in rule.reassigned for name in who.names)


def held_by(rule: RuleState, who: Someone, starters: Starters) -> list[Seat]:
    """List the seats that a person holds, their own first. Someone aside can only hand them on."""
    if is_barred(rule, who, starters):
        return []
    has_own = is_named(rule, who) and rule.reassigned.keys().isdisjoint(who.names)
    given = [owner for owner, holder in rule.reassigned.items() if holder == who.name]
    return [Seat(owner, who) for owner in [who.name] * has_own + given]


def of(rule: RuleState, voter: Principal, starters: Starters) -> list[Seat]:
    """List the seats from which a voter may decide, whether or not they are filled."""
    if voter.role != "person":
        return [Seat(voter.name, voter)] if may_vote(rule, voter, starters) else []
    if is_barred(rule, voter, starters) or is_aside(rule, voter):
        return []
    absent = (each for each in voter.stands_for if rule.delegation and not is_aside(rule, each))
    holders: tuple[Someone, ...] = (voter, *absent)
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


def has_voted(rule: RuleState, who: Someone) -> bool:
    return any(name in rule.votes for name in who.names)


def is_filled(rule: RuleState, seat: Seat) -> bool:
    """Tell whether a vote was cast from this very seat."""
    if seat.owner == seat.holder.name:
        return is_used(rule, *seat.holder.names)
    return seat.owner in rule.stood_for


def fillable(rule: RuleState, voter: Principal, starters: Starters) -> list[Seat]:
    """List the seats that this voter's approval could fill. A seat's holder fills only that seat.

    Otherwise the holder could vote for someone else, and have their own deputy vote as well.
    """
    theirs = of(rule, voter, starters)
    if not theirs or vacated(rule, *voter.names) is None:
        return []
    found = [
        seat
        for seat in theirs
        if (room := vacated(rule, *seat.holder.names)) and not is_filled(room, seat)
    ]
    return found[:1] if found and found[0].holder.name == voter.name else found


def in_place_of(rule: RuleState, voter: Principal, starters: Starters) -> tuple[str, ...]:
    """Name those in whose place this voter's approval would count on one rule."""
    return union(*(seat.stands_for(voter) for seat in fillable(rule, voter, starters)))


def stood_for(state: RequestState, voter: Principal) -> tuple[str, ...]:
    """Name those in whose place this voter's approval would count on any rule that is unmet."""
    return union(*(in_place_of(rule, voter, state.starters) for rule in state.unmet))


def fill(rule: RuleState, voter: Principal, starters: Starters) -> RuleState:
    """Add this voter's approval to the rule's votes, if they have a seat to fill."""
    if not (found := fillable(rule, voter, starters)):
        return rule
    seat = found[0]
    room = vacated(rule, *seat.holder.names)
    assert room
    rule = without_places(room, *voter.aliases, *seat.holder.aliases)
    places = [Place(owner=seat.owner, holder=seat.holder.name)]
    if seat.holder.name != voter.name:
        places += (
            Place(owner=other.owner, holder=other.holder.name, escalated=escalated)
            for other, escalated in _now_or_later(rule, voter, starters).items()
            if other != seat and not is_used(rule, *other.holder.aliases)
        )
    return rule.but(
        votes=(*rule.votes, voter.name),
        stood_for=union(rule.stood_for, seat.stands_for(voter)),
        places=rule.places | {voter.name: tuple(places)} if places[1:] else rule.places,
    )


def vacated(rule: RuleState, *names: str, tried: set[str] | None = None) -> RuleState | None:
    """Return the rule with no vote cast by or for the person of these names, or else None.

    If a deputy has voted for that person, the deputy's vote moves to another of its places, which
    may move another deputy's vote in turn. This is an augmenting path in a bipartite matching.
    """
    if not is_used(rule, *names):
        return rule
    tried = set() if tried is None else tried
    for deputy, (filled, *others) in rule.places.items():
        if filled.holder not in names or deputy in names or deputy in tried:
            continue
        tried.add(deputy)
        for place in (each for each in others if _exists(rule, each)):
            room = rule if place.holder == deputy else vacated(rule, place.holder, tried=tried)
            if room and place.owner not in room.stood_for:
                kept = (n for n in room.stood_for if n not in (filled.holder, filled.owner))
                return room.but(
                    stood_for=union(kept, (n for n in (place.holder, place.owner) if n != deputy)),
                    places=room.places | {deputy: tuple(dict.fromkeys([place, filled, *others]))},
                )
    return None


def without_places(rule: RuleState, *former_names: str) -> RuleState:
    """Drop the places that are held under someone's former names.

    A `Place` knows its holder by one name, so it would miss what they do under a new name.
    """
    places = {
        deputy: (filled, *(each for each in others if each.holder not in former_names))
        for deputy, (filled, *others) in rule.places.items()
    }
    return rule.but(places={deputy: left for deputy, left in places.items() if left[1:]})


def _exists(rule: RuleState, place: Place) -> bool:
    holder = rule.reassigned.get(place.owner, place.owner)
    is_held = holder == place.holder and (holder in rule.votes or holder not in rule.aside)
    return is_held and place.escalated <= rule.escalated


def _now_or_later(rule: RuleState, voter: Principal, starters: Starters) -> dict[Seat, int]:
    """Map each seat that this voter has, or will have, to how many escalations it takes."""
    found = dict.fromkeys(of(rule, voter, starters), 0)
    for number, step in enumerate(rule.escalate[rule.escalated :], rule.escalated + 1):
        rule = rule.but(approvers=rule.approvers and union(rule.approvers, step.approvers))
        for seat in of(rule, voter, starters):
            found.setdefault(seat, number)
    return found
