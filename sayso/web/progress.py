"""What a request's page shows of each rule: its condition, and whom it waits for."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sayso.config import Config
from sayso.core.calls.verdicts import Escalation
from sayso.core.people.end_users import END_USER, plainly
from sayso.core.people.principals import Principal
from sayso.core.people.roster import Roster
from sayso.core.requests import handovers, machine, reassigning, seats
from sayso.core.requests.readers import awaits_end_user
from sayso.core.requests.state import Reassigned, Request, RuleState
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
    reassignments: list[Reassigned]
    """Those that moved a seat of this rule, or left one empty."""
    empty: list[str]
    """The owners who have stepped aside, and whose seats nobody has taken under this rule."""


def progress(request: Request, config: Config, roster: Roster, now: datetime) -> list[Progress]:
    handed, starters = handovers.standing(request), request.starters

    def of(rule: RuleState) -> Progress:
        written = config.policy.rules.get(rule.name)
        steps = (
            (request.opened_at + timedelta(seconds=step.after), step)
            for step in rule.escalate[rule.escalated :]
        )
        holders = roster.named(rule.approvers and (*rule.approvers, *rule.reassigned.values()))
        free = (v for v in (*holders, *roster.deputies) if seats.fillable(rule, v, starters))
        aside = (v for v in holders if rule.approvers and seats.is_aside(rule, v))
        empty = [v.name for v in aside if seats.held_by(rule, v, starters)]
        empty = [name for name in empty if not seats.is_used(rule, name)]
        paths = [
            step for name in (*rule.reassigned, *empty) for step in handovers.path(handed, name)
        ]
        names = [_named(rule, voter, starters) for voter in free]
        if END_USER in (rule.approvers or ()) and awaits_end_user(request):
            names.insert(0, plainly(END_USER))
        return Progress(
            rule,
            written.when if written and written.fingerprint == rule.fingerprint else None,
            list(dict.fromkeys(names)),
            next((step for step in steps if step[0] < request.expires_at), None),
            [each for each in request.reassignments if rule.name in each.rules or each in paths],
            empty,
        )

    due = now < request.expires_at
    return [of(rule) for rule in (machine.escalate(request, now) if due else request).rules]


def _named(rule: RuleState, voter: Principal, starters: seats.Starters) -> str:
    others = seats.in_place_of(rule, voter, starters)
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
    handed = handovers.standing(state)
    aside = [roster.people[name] for name in handed if name in roster.people]
    others = roster.named([*named, *(moved.to for moved in handed.values())])
    others += reassigning.leavers(state, roster)

    def may_move(holder: Principal) -> bool:
        choices = [reassigning.owed(state, holder, to) for to in aside]
        return any(
            rules and not any(seats.is_barred(rule, me, state.starters) for rule in rules)
            for rules in (reassigning.movable(state, holder), *choices)
        )

    holders = {each.name: each for each in (me, *(others if me.admin else ()))}
    return [name for name, each in holders.items() if each.role == "person" and may_move(each)]
