"""What policy is asked, and what it answers."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from sayso.core.base import JsonObject, Record

Effect = Literal["allow", "ask", "deny"]
Mode = Literal["default", "auto_approve", "dry_run", "yolo"]


class Call(Record):
    """One tool with validated, unmasked arguments, and what else policy may know of it."""

    agent: str
    tool: str
    arguments: JsonObject
    server: str | None = None
    started_by: str | None = None
    read_only: bool = False
    requires_approval: bool | None = None
    default_timeout: float | None = None
    """Replaces the policy's `timeout` for rules that set none."""
    context: JsonObject = Field(default_factory=dict)
    above: tuple[str, ...] = ()
    """For a sub-agent's call: the agents that it works for, from the top down."""


class Escalation(Record):
    after: float
    approvers: tuple[str, ...] = ()
    notify: tuple[str, ...] = ()


class Terms(Record):
    """What one ask rule demands. Durations are seconds; `approvers=None` means any person."""

    name: str
    timeout: float
    fingerprint: str = ""
    """Changes whenever the rule does, which makes its grants lapse."""
    reason: str | None = None
    approvers: tuple[str, ...] | None = None
    quorum: int = 1
    self_approval: bool = True
    on_timeout: Literal["reject", "stop"] = "reject"
    remind_every: float | None = None
    escalate: tuple[Escalation, ...] = ()
    """In order of `after`."""
    notify: tuple[str, ...] = ()
    decider: str | None = None
    error: str | None = None
    """Why the rule's condition failed to evaluate, if it asks for that reason."""


class Verdict(Record):
    effect: Effect
    reason: str
    rules: tuple[str, ...] = ()
    """Names of the matching rules that had this effect."""
    terms: tuple[Terms, ...] = ()
    """Never empty when the effect is `ask`, and always empty otherwise."""
    errors: tuple[str, ...] = ()
    mode: Mode = "default"
    policy_version: str = ""


def strictest(verdicts: Iterable[Verdict]) -> Verdict:
    """Combine several policies' verdicts: any deny wins, and every ask rule must be met."""
    order = ("deny", "ask", "allow")
    first, *others = sorted(verdicts, key=lambda verdict: order.index(verdict.effect))
    if first.effect != "ask":
        return first
    terms = list(first.terms)
    for other in others:
        for new in other.terms:
            if all(new.fingerprint != known.fingerprint for known in terms):
                clash = any(new.name == known.name for known in terms)
                name = f"{new.name}@{other.policy_version}" if clash else new.name
                terms.append(new.but(name=name))
    return first.but(terms=tuple(terms))
