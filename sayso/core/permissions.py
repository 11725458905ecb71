"""What a person can do with a request. Every page, command and channel takes its answer from here.

The state machine still judges each decision. This module predicts what it would count.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from sayso.core import machine, outcomes
from sayso.core.people import Principal
from sayso.core.requests import Request, RequestState, RuleState
from sayso.core.runs import Run
from sayso.core.verdicts import Terms


@dataclass(frozen=True)
class Permissions:
    """The actions to offer one person, and why there are no more."""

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


def permissions(request: RequestState, person: Principal, now: datetime) -> Permissions:
    if not request.pending:
        return Permissions(why_not=f"It is already {request.outcome}.")
    if isinstance(request, Request) and request.cancel_requested_by:
        return Permissions(why_not=f"It cannot be decided, because {outcomes.cancelling(request)}.")
    if now >= request.expires_at:
        return Permissions(why_not="Its deadline has passed, so a decision now would not count.")
    state = machine.escalate(request, now)
    if not (eligible := eligible_rules(state, person)):
        if eligible_rules(state.but(started_by=None), person):
            why_not = "You started this, and its rule does not allow self-approval."
            return Permissions(why_not=why_not)
        return Permissions(why_not="You are not among its approvers.")
    if state.kind == "question":
        return Permissions(reply=True, reject=True, awaited=True)
    if not (mine := open_rules(state, person)):
        voted = any(person.name in rule.votes for rule in state.rules)
        done = "Your approval is counted." if voted else "The rules that you can vote on are met."
        return Permissions(reject=True, edit=True, why_not=f"{done} It waits for others.")
    # A grant is offered only if it helps with an open rule, but it covers those that are met too.
    grantable = [rule for rule in eligible if rule.quorum == 1 and not rule.error]
    return Permissions(
        approve=True,
        reject=True,
        edit=True,
        grant=tuple(r.name for r in grantable) if any(r in mine for r in grantable) else (),
        settles=all(
            rule in mine and len(rule.votes) + 1 >= rule.quorum and not rule.awaits_decider
            for rule in state.unmet
        ),
        # A person may vote before a decider has answered, but is not called on until then.
        awaited=not all(rule.awaits_decider for rule in mine),
    )


def may_steer(run: Run, caller: Principal) -> bool:
    """Tell whether someone may cancel a run, message it, read its transcript and follow it up."""
    return caller.admin or caller.name in (run.started_by, run.opened_by)


def eligible_rules(state: RequestState, voter: Principal) -> tuple[RuleState, ...]:
    """Return the rules that name this voter, met or not."""
    return machine.eligible_rules(state, voter.name, voter.groups, voter.role)


def open_rules(state: RequestState, voter: Principal) -> list[RuleState]:
    """Return the rules that this voter's approval would still count for."""
    return [r for r in eligible_rules(state, voter) if not r.met and voter.name not in r.votes]


def able_to_vote(
    rule: Terms, voters: Iterable[Principal], started_by: str | None
) -> list[Principal]:
    return [v for v in voters if machine.may_vote(rule, v.name, v.groups, v.role, started_by)]
