"""What a request's page shows of each rule: its condition, and whom it waits for."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sayso.config import Config
from sayso.core import machine
from sayso.core.permissions import able_to_vote
from sayso.core.requests import Request, RuleState
from sayso.core.verdicts import Escalation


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
        able = able_to_vote(rule, config.voters(), request.started_by)
        return Progress(
            rule,
            written.when if written and written.fingerprint == rule.fingerprint else None,
            [voter.name for voter in able if voter.name not in rule.votes],
            next((step for step in steps if step[0] < request.expires_at), None),
        )

    due = now < request.expires_at
    return [of(rule) for rule in (machine.escalate(request, now) if due else request).rules]
