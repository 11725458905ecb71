"""Who has stepped aside on a request, and where their seats go when its rules change.

A reassignment is about the request, not only about the rules of that moment. So when an edit, a
recount or a reopening brings in a rule, the request's reassignments are applied to that rule too.
"""

from sayso.core.people.principals import Someone
from sayso.core.people.roster import Roster
from sayso.core.requests import seats
from sayso.core.requests.state import Reassigned, RequestState, RuleState
from sayso.core.wording.text import union


def standing(state: RequestState) -> dict[str, Reassigned]:
    """Map each person who is aside to their latest reassignment.

    A seat that goes to someone who is aside is being handed back. That ends their stepping aside,
    and does not put the giver aside.
    """
    found: dict[str, Reassigned] = {}
    for moved in state.reassignments:
        if found.pop(moved.to, None) is None:
            found[moved.holder] = moved
    return found


def path(handed: dict[str, Reassigned], name: str) -> list[Reassigned]:
    """List the reassignments that took this person's seats to whoever has them now."""
    steps = []
    while name in handed:
        steps.append(handed[name])
        name = steps[-1].to
    return steps


def applied(state: RequestState, rule: RuleState, roster: Roster) -> RuleState:
    """Apply the request's reassignments to a rule that is about to join it with no votes.

    A seat that this rule does not let its new holder take stays empty, until it is handed on again.
    """
    handed = standing(state)
    old = next((each for each in state.rules if each.name == rule.name), None)
    # Whoever kept a seat because its rule had no `delegation` goes on keeping that seat.
    aside = old.aside if old and not (old.delegation or rule.delegation) else tuple(handed)
    rule = rule.but(aside=aside, reassigned={}, moved_by=())
    if not (rule.delegation and rule.approvers):
        return rule

    def person(name: str) -> Someone:
        return roster.people.get(name) or Someone(name=name)

    # While the approvers are the same, a seat outlasts its owner's place in the roster or a group.
    settled = old.reassigned if old and set(old.approvers or ()) <= set(rule.approvers) else {}
    for owner in handed:
        steps = path(handed, owner)
        holder = person(steps[-1].to)
        movers = union(step.by for step in steps if step.by != step.holder)
        choosers = map(person, (owner, *movers, *(step.to for step in steps)))
        if (
            (owner in settled or seats.is_named(rule, person(owner)))
            and not any(seats.is_barred(rule, each, state.starters) for each in choosers)
            and not (rule.quorum > 1 and seats.held_by(rule, holder, state.starters))
        ):
            rule = rule.but(
                reassigned=rule.reassigned | {owner: holder.name},
                moved_by=union(rule.moved_by, movers),
            )
    return rule
