"""What a person can do with a request. Every page, command and channel asks this module.

The state machine still judges each decision. This module predicts what the machine would accept.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sayso.core.calls.verdicts import Terms
from sayso.core.people.end_users import END_USER
from sayso.core.people.principals import Principal
from sayso.core.people.roster import Roster
from sayso.core.requests import machine, seats
from sayso.core.requests.machine import eligible_rules as eligible_rules
from sayso.core.requests.state import RequestState, RuleState
from sayso.core.runs.run import Run


@dataclass(frozen=True)
class Permissions:
    """The actions to offer one person. `why_not` explains any that are missing."""

    approve: bool = False
    reply: bool = False
    reject: bool = False
    edit: bool = False
    grant: tuple[str, ...] = ()
    """The rules that an "always allow" from this person would meet."""
    settles: bool = False
    """Whether this person's approval is the last one needed."""
    awaited: bool = False
    """Whether to prompt this person, and to list the request as waiting for them."""
    why_not: str = ""
    stands_for: tuple[str, ...] = ()
    """Those in whose place this person would vote."""


def permissions(request: RequestState, person: Principal, now: datetime) -> Permissions:
    """Work out what a person can do with a request at this moment, or else why they cannot."""
    if not request.pending:
        return Permissions(why_not=f"It is already {request.outcome}.")
    if now >= request.expires_at:
        return Permissions(why_not="Its deadline has passed, so a decision now would not count.")
    state = machine.escalate(request, now)
    if not (eligible := eligible_rules(state, person)):
        why_not = machine.why_no_seat(state, person) or "You are not among its approvers."
        return Permissions(why_not=why_not)
    mine = open_rules(state, person)
    others = seats.stood_for(state, person)
    if state.kind == "question":
        return Permissions(reply=True, reject=True, awaited=True, stands_for=others)
    if not mine:
        why_not = f"{_why_not_needed(state, eligible, person)} It waits for others."
        return Permissions(reject=True, edit=True, why_not=why_not)
    # Offer "always allow" only if the grant would meet a rule that still needs this person's vote.
    # Such a grant also covers their other rules, including those that are already met.
    grantable = [r for r in eligible if r.grantable and seats.may_vote(r, person, state.starters)]
    return Permissions(
        approve=True,
        reject=True,
        edit=True,
        grant=tuple(r.name for r in grantable) if any(r in mine for r in grantable) else (),
        settles=all(
            rule in mine and len(rule.votes) + 1 >= rule.quorum and not rule.awaits_decider
            for rule in state.unmet
        ),
        # A person may vote before a decider has answered, but is not prompted until then.
        awaited=not all(rule.awaits_decider for rule in mine),
        stands_for=others,
    )


def _why_not_needed(state: RequestState, eligible: Sequence[RuleState], person: Principal) -> str:
    if any(seats.has_voted(rule, person) for rule in eligible):
        return "Your approval is counted."
    if all(rule.met for rule in eligible):
        return "The rules that you can vote on are met."
    return machine.why_filled(state, person)


def may_manage(run: Run, caller: Principal) -> bool:
    """Tell whether someone may cancel a run, message it, read its transcript and follow it up."""
    if caller.end_user:  # Their service was checked when the run was read for them.
        return run.end_user == caller.end_user
    owners = run.started_by, run.opened_by
    return caller.admin or any(caller.was(name, run.created_at) for name in owners)


def open_rules(state: RequestState, voter: Principal) -> list[RuleState]:
    """Return the rules that this voter's approval would still count for."""
    return [rule for rule in state.unmet if seats.fillable(rule, voter, state.starters)]


def able_to_vote(rule: Terms, roster: Roster, started_by: str | None) -> list[Principal]:
    """List the voters whom a rule names directly, without deputies or a barred starter."""
    starters = (started_by,) if started_by else ()
    named = [*roster.named(rule.approvers), Principal(name=END_USER, role="end_user")]
    return [voter for voter in named if seats.may_vote(rule, voter, starters)]
