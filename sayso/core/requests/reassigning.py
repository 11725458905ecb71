"""The state machine's transition for reassigning a seat to someone else."""

from sayso.core.people.principals import Principal
from sayso.core.people.roster import Roster
from sayso.core.requests import machine, seats
from sayso.core.requests.decisions import Decision, Refusal
from sayso.core.requests.state import Reassigned, RequestState, RuleState
from sayso.core.wording.text import union


def movable(state: RequestState, holder: Principal) -> list[RuleState]:
    """List the rules under which this person has a seat to reassign.

    A rule that asks any person has no seats to reassign.
    """
    rules = (rule for rule in state.unmet if rule.delegation and rule.approvers and not rule.held)
    return [rule for rule in rules if _free_seats(state, rule, holder)]


def leavers(state: RequestState, roster: Roster) -> list[Principal]:
    """List the approvers who have left the roster. An admin can reassign their seats."""
    asked = union(*((*(rule.approvers or ()), *rule.reassigned.values()) for rule in state.rules))
    earlier = (moved.holder for moved in state.reassignments)
    return [Principal(name=name) for name in union(asked, earlier) if not roster.has(name)]


def reassign(
    state: RequestState, asked: Decision, by: Principal, holder: Principal, to: Principal
) -> RequestState | Refusal:
    """Give `to` the seats that `holder` has yet to fill, or say why not."""
    if not state.pending:
        return machine.already_settled(state)
    if asked.at >= state.expires_at:
        return machine.TOO_LATE
    rules = movable(state, holder)
    if refusal := _refusal(state, rules, by, holder, to) or machine.stale(state, asked):
        return refusal
    mover = () if by.name == holder.name else (by.name,)

    def moved(rule: RuleState) -> RuleState:
        holders = rule.reassigned | dict.fromkeys(_free_seats(state, rule, holder), to.name)
        elsewhere = {owner: name for owner, name in holders.items() if owner != name}
        return rule.but(reassigned=elsewhere, moved_by=(*rule.moved_by, *mover))

    record = Reassigned(
        id=asked.id,
        by=by.name,
        holder=holder.name,
        to=to.name,
        reason=asked.reason,
        via=asked.via,
        at=asked.at,
        rules=tuple(rule.name for rule in rules),
    )
    return state.but(
        rules=tuple(moved(rule) if rule in rules else rule for rule in state.rules),
        reassignments=(*state.reassignments, record),
    )


def _refusal(
    state: RequestState, rules: list[RuleState], by: Principal, holder: Principal, to: Principal
) -> Refusal | None:
    def ineligible(message: str) -> Refusal:
        return Refusal(code="ineligible", message=message)

    if by.role != "person" or not (by.name == holder.name or by.admin):
        return ineligible("Only an admin may hand on someone else's seat.")
    if any(seats.is_barred(rule, by, state.starters) for rule in rules or state.unmet):
        return ineligible(f"{by.name} started this, so may not choose who approves it.")
    if not rules:
        return ineligible(_why_no_seat(state, by, holder))
    faults = (_fault(state, rule, by, holder, to) for rule in rules)
    fault = next(filter(None, faults), None)
    return Refusal(code="invalid", message=fault) if fault else None


def _why_no_seat(state: RequestState, by: Principal, holder: Principal) -> str:
    theirs = [rule for rule in state.unmet if _free_seats(state, rule, holder)]
    if not theirs:
        if any(seats.free(rule, holder, state.starters) for rule in state.unmet):
            return f"{holder.name} only stands in for someone here, and has no seat to hand on."
        hint = " Say whose seat it is, in `from`." if by.admin and by.name == holder.name else ""
        return f"{holder.name} has no vote left to give on this request.{hint}"
    if not any(rule.delegation for rule in theirs):
        return f"Rule {theirs[0].name} did not have `delegation: true` when it asked."
    return "Nobody in particular is awaited, so there is no seat to hand on."


def _fault(
    state: RequestState, rule: RuleState, by: Principal, holder: Principal, to: Principal
) -> str | None:
    if by.name in to.names or holder.name == to.name:
        return f"to: name someone other than {' or '.join(dict.fromkeys([by.name, holder.name]))}."
    if seats.is_barred(rule, to, state.starters):
        return f"{to.name} started this, and rule {rule.name} does not allow self-approval."
    if _free_seats(state, rule, holder) == [to.name]:  # The seat goes back to its owner.
        return None
    if any(name in rule.moved_by for name in to.names):
        return f"{to.name} has moved a seat of rule {rule.name} as an admin, so may not take one."
    has_seat = seats.held_by(rule, to, state.starters) or rule.reassigned.keys() & set(to.names)
    if rule.quorum > 1 and (has_seat or seats.is_used(rule, *to.names)):
        return f"{to.name} has a seat under rule {rule.name} already, and nobody fills two."
    return None


def _free_seats(state: RequestState, rule: RuleState, holder: Principal) -> list[str]:
    theirs = seats.held_by(rule, holder, state.starters)
    return [seat.owner for seat in theirs if seats.is_free(rule, seat)]
