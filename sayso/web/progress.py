"""What a request's page shows of each rule: its condition, and whom it waits for."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sayso.config import Config
from sayso.core.calls.verdicts import Escalation
from sayso.core.people.principals import Principal
from sayso.core.people.roster import Roster
from sayso.core.requests import machine, reassigning, seats
from sayso.core.requests.state import Request, RuleState
from sayso.core.wording.text import listed


@dataclass(frozen=True)
class Progress:
    """How far one rule of a request is from being met."""

    rule: RuleState
    condition: str | None
    """The rule's `when`, unless the rule has changed since it asked."""
    candidates: list[str]
    """Who could still vote for it."""
    escalation: tuple[datetime, Escalation] | None


def progress(request: Request, config: Config, roster: Roster, now: datetime) -> list[Progress]:
    def of(rule: RuleState) -> Progress:
        written = config.policy.rules.get(rule.name)
        steps = (
            (request.opened_at + timedelta(seconds=step.after), step)
            for step in rule.escalate[rule.escalated :]
        )
        holders = roster.named(rule.approvers and (*rule.approvers, *rule.reassigned.values()))
        free = ((v, seats.free(rule, v, request.starters)) for v in (*holders, *roster.deputies))
        return Progress(
            rule,
            written.when if written and written.fingerprint == rule.fingerprint else None,
            list(dict.fromkeys(_named(voter, seat) for voter, seat in free if seat)),
            next((step for step in steps if step[0] < request.expires_at), None),
        )

    due = now < request.expires_at
    return [of(rule) for rule in (machine.escalate(request, now) if due else request).rules]


def _named(voter: Principal, seat: seats.Seat) -> str:
    others = seat.stands_for(voter)
    return f"{voter.name} (for {listed(others, 'and')})" if others else voter.name


def movable_seats(request: Request, me: Principal, roster: Roster, now: datetime) -> list[str]:
    """List the people whose seats `me` may reassign, starting with `me`."""
    if not request.pending or now >= request.expires_at:
        return []
    state = machine.escalate(request, now)
    named = (
        n
        for r in state.unmet
        if r.delegation
        for n in (*(r.approvers or ()), *r.reassigned.values())
    )
    others = [*roster.named(named), *reassigning.leavers(state, roster)] if me.admin else []
    holders = {each.name: each for each in (me, *others)}
    return [
        name
        for name, holder in holders.items()
        if holder.role == "person" and (rules := reassigning.movable(state, holder))
        if not any(seats.is_barred(rule, me, state.starters) for rule in rules)
    ]
