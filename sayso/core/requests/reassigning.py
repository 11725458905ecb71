"""The state machine's transition for reassigning a seat to someone else."""

from sayso.core.masking.masks import Masked, scrub
from sayso.core.people.end_users import END_USER
from sayso.core.people.principals import Principal
from sayso.core.people.roster import Roster
from sayso.core.requests import handovers, machine, seats
from sayso.core.requests.decisions import Decision, Refusal
from sayso.core.requests.state import Reassigned, RequestState, RuleState
from sayso.core.wording.text import union


def movable(state: RequestState, holder: Principal) -> list[RuleState]:
    """List the rules under which this person has a seat to reassign.

    A rule that asks any person has no seats to reassign.
    """
    rules = (rule for rule in state.unmet if rule.delegation and rule.approvers and not rule.held)
    return [rule for rule in rules if _unfilled(state, rule, holder)]


def owed(state: RequestState, holder: Principal, to: Principal) -> list[RuleState]:
    """List the unmet rules on which `to` is aside, and `holder` can hand the vote back.

    That needs no `delegation`, so a rule that came after the reassignment can always be met.
    """
    steps = handovers.path(handovers.standing(state), to.name)
    if not steps or steps[-1].to != holder.name:
        return []
    movable_rules = movable(state, holder)
    return [
        rule
        for rule in state.unmet
        if (rule in movable_rules and _going_back(state, rule, holder, to))
        or (to.name in rule.aside and seats.held_by(rule, to, state.starters))
    ]


def leavers(state: RequestState, roster: Roster) -> list[Principal]:
    """List the approvers who have left the roster. An admin can reassign their seats."""
    asked = union(*((*(rule.approvers or ()), *rule.reassigned.values()) for rule in state.rules))
    earlier = (moved.holder for moved in state.reassignments)
    gone = (name for name in union(asked, earlier) if not (roster.has(name) or name == END_USER))
    return [Principal(name=name) for name in gone]


def reassign(
    state: RequestState, asked: Decision, by: Principal, holder: Principal, to: Principal
) -> RequestState | Refusal:
    """Give `to` the seats that `holder` has yet to fill, or say why not.

    `holder` then stays aside. But if `to` is aside, only the seats that came from `to` go back.
    """
    if not state.pending:
        return machine.already_settled(state)
    if asked.at >= state.expires_at:
        return machine.TOO_LATE
    back = owed(state, holder, to)
    rules = back or movable(state, holder)
    owners = {
        rule.name: _going_back(state, rule, holder, to) if back else _unfilled(state, rule, holder)
        for rule in rules
    }
    refusal = _may_not_move(state, rules, by, holder) or _may_not_take(
        state, owners, by, holder, to
    )
    if refusal := refusal or machine.stale(state, asked):
        return refusal
    mover = () if by.name == holder.name else (by.name,)

    def moved(rule: RuleState) -> RuleState:
        if owners.get(rule.name):
            rule = _loosened(state, rule, holder)
            holders = rule.reassigned | dict.fromkeys(owners[rule.name], to.name)
            elsewhere = {owner: name for owner, name in holders.items() if owner != name}
            rule = rule.but(reassigned=elsewhere, moved_by=union(rule.moved_by, mover))
        rule = seats.without_places(rule, *holder.aliases)
        if back:
            return rule.but(aside=tuple(name for name in rule.aside if name != to.name))
        # A seat that cannot be handed on stays with its owner, or nobody could fill it.
        keeps = not rule.delegation and seats.held_by(rule, holder, state.starters)
        return rule if keeps else rule.but(aside=union(rule.aside, [holder.name]))

    record = Reassigned(
        id=asked.id,
        by=by.name,
        holder=holder.name,
        to=to.name,
        reason=asked.reason,
        via=asked.via,
        at=asked.at,
        rules=tuple(owners),
    )
    return state.but(
        rules=tuple(map(moved, state.rules)), reassignments=(*state.reassignments, record)
    )


def _may_not_move(
    state: RequestState, rules: list[RuleState], by: Principal, holder: Principal
) -> Refusal | None:
    if by.role != "person" or not (by.name == holder.name or by.admin):
        message = "Only an admin may hand on someone else's seat."
    elif any(seats.is_barred(rule, by, state.starters) for rule in rules or state.unmet):
        message = f"You {_did(state, by)}, so you may not choose who approves it."
    elif not rules:
        message = _why_no_seat(state, by, holder)
    else:
        return None
    return Refusal(code="ineligible", message=message)


def _why_no_seat(state: RequestState, by: Principal, holder: Principal) -> str:
    theirs = [rule for rule in state.unmet if _unfilled(state, rule, holder)]
    who_has = "You have" if by.name == holder.name else f"{holder.name} has"
    if not theirs:
        if any(seats.fillable(rule, holder, state.starters) for rule in state.unmet):
            return f"{who_has} only a deputy's vote on this request, which cannot be handed on."
        hint = " Say whose seat it is, in `from`." if by.admin and by.name == holder.name else ""
        return f"{who_has} no vote left to give on this request.{hint}"
    if not any(rule.delegation for rule in theirs):
        return f"Rule {theirs[0].name} did not have `delegation: true` when it asked."
    return "Nobody in particular is awaited, so there is no seat to hand on."


def _may_not_take(
    state: RequestState,
    owners: dict[str, list[str]],
    by: Principal,
    holder: Principal,
    to: Principal,
) -> Refusal | None:
    """Refuse to give `to` these owners' seats, which are keyed by the name of their rule."""
    message: str | None
    if by.name in to.names:
        message = "You cannot hand a seat to yourself."
    elif holder.name in to.names:
        message = f"The seat is already {to.name}'s. Choose someone else."
    elif handovers.standing(state).keys() & set(to.names) and not owed(state, holder, to):
        message = f"{to.name} has stepped aside on this request, and cannot take another seat."
    else:
        rules = (rule for rule in state.rules if rule.name in owners)
        faults = (_fault(state, rule, owners[rule.name], to) for rule in rules)
        message = next(filter(None, faults), None)
    if message is None:
        return None
    return Refusal(code="invalid", message=message, fields={Masked("to"): scrub(message, ())})


def _fault(state: RequestState, rule: RuleState, owners: list[str], to: Principal) -> str | None:
    if seats.is_barred(rule, to, state.starters):
        return f"{to.name} {_did(state, to)}, and rule {rule.name} does not allow self-approval."
    if set(owners) <= {to.name}:  # The seat goes back to its owner.
        return None
    if any(name in rule.moved_by for name in to.names):
        return f"{to.name} has moved a seat of rule {rule.name} as an admin, so may not take one."
    has_seat = to.name not in owners and (
        seats.held_by(rule, to, state.starters) or rule.reassigned.keys() & set(to.names)
    )
    if rule.quorum > 1 and (has_seat or seats.is_used(rule, *to.names)):
        return f"{to.name} has a seat under rule {rule.name} already, and nobody fills two."
    return None


def _did(state: RequestState, starter: Principal) -> str:
    return "started this" if state.started_by in starter.names else "instructed this run"


def _unfilled(state: RequestState, rule: RuleState, holder: Principal) -> list[str]:
    """Name the owners of the seats that this person holds, and that no vote needs."""
    rule = _loosened(state, rule, holder)
    theirs = seats.held_by(rule, holder, state.starters)
    return [seat.owner for seat in theirs if not seats.is_filled(rule, seat)]


def _loosened(state: RequestState, rule: RuleState, holder: Principal) -> RuleState:
    """Move votes off this person's seats where other seats will do, so that more can be handed on.

    A vote from a seat that was handed to them moves to their own, if an escalation gave them one.
    """
    rule = seats.vacated(rule, *holder.names) or rule
    owners = {seat.owner for seat in seats.held_by(rule, holder, state.starters)}
    freed = owners - {holder.name} if holder.name in owners else set()
    return rule.but(
        stood_for=tuple(name for name in rule.stood_for if name not in freed),
        places={name: each for name, each in rule.places.items() if each[0].owner not in freed},
    )


def _going_back(
    state: RequestState, rule: RuleState, holder: Principal, to: Principal
) -> list[str]:
    """Name the owners of the unfilled seats that came to `holder` from or through `to`."""
    handed = handovers.standing(state)
    return [
        owner
        for owner in _unfilled(state, rule, holder)
        if any(step.holder == to.name for step in handovers.path(handed, owner))
    ]
