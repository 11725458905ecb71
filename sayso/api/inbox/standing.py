"""How a request stands for one person: what they can do, and whom each rule waits for."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sayso.config import Config
from sayso.core import machine
from sayso.core.people import Principal
from sayso.core.requests import Request, RuleState
from sayso.core.verdicts import Escalation
from sayso.ledger.inbox import rules_awaiting


@dataclass(frozen=True)
class Actions:
    """The actions to offer, and why not more."""

    approve: bool = False
    reply: bool = False
    reject: bool = False
    edit: bool = False
    grant: tuple[str, ...] = ()
    """The rules that an "always allow" from this person would meet."""
    settles: bool = False
    """Whether this person's approval is the last one needed."""
    why_not: str = ""


def actions(request: Request, person: Principal, now: datetime) -> Actions:
    if not request.pending:
        return Actions(why_not=f"It is already {request.outcome}.")
    if now >= request.expires_at:
        return Actions(why_not="Its deadline has passed, so a decision now would not count.")
    state = machine.escalate(request, now)
    if not machine.eligible_rules(state, person.name, person.groups):
        if machine.eligible_rules(state.but(started_by=None), person.name, person.groups):
            return Actions(why_not="You started this, and its rule does not allow self-approval.")
        return Actions(why_not="You are not among its approvers.")
    if request.kind == "question":
        return Actions(reply=True, reject=True)
    mine = rules_awaiting(state, person)
    if not mine:
        voted = any(person.name in rule.votes for rule in state.rules)
        done = "Your approval is counted." if voted else "The rules that you can vote on are met."
        return Actions(reject=True, edit=True, why_not=f"{done} It waits for others.")
    return Actions(
        approve=True,
        reject=True,
        edit=True,
        grant=tuple(rule.name for rule in mine if rule.quorum == 1 and not rule.error),
        settles=all(rule in mine and len(rule.votes) + 1 >= rule.quorum for rule in state.unmet),
    )


@dataclass(frozen=True)
class Progress:
    rule: RuleState
    condition: str | None
    """The rule's `when`, unless the rule has changed since it asked."""
    candidates: list[str]
    """Who could still vote for it."""
    escalation: tuple[datetime, Escalation] | None


def progress(request: Request, config: Config, now: datetime) -> list[Progress]:
    def of(rule: RuleState) -> Progress:
        written = config.policy.rules.get(rule.name)
        steps = (
            (request.opened_at + timedelta(seconds=step.after), step)
            for step in rule.escalate[rule.escalated :]
        )
        return Progress(
            rule,
            written.when if written and written.fingerprint == rule.fingerprint else None,
            [
                voter.name
                for voter in config.voters()
                if voter.name not in rule.votes
                and machine.may_vote(rule, voter.name, voter.groups, voter.role, request.started_by)
            ],
            next((step for step in steps if step[0] < request.expires_at), None),
        )

    due = request.pending and now < request.expires_at
    return [of(rule) for rule in (machine.escalate(request, now) if due else request).rules]
