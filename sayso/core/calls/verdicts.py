"""Policy's input and output: a `Call`, and the `Verdict` on it with its terms and charges."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from sayso.core.base import UNLESS_EMPTY, JsonObject, Record
from sayso.core.runs.attachments import Attachment

Effect = Literal["allow", "ask", "deny"]
Mode = Literal["default", "auto_approve", "dry_run", "yolo"]


class Call(Record):
    """A tool call as policy sees it, with validated and unmasked arguments."""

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
    facts: JsonObject = Field(default_factory=dict)
    """What the user's own systems say about the call."""
    facts_failed: bool = False
    end_user: Annotated[str | None, UNLESS_EMPTY] = None
    files: Annotated[tuple[Attachment, ...], UNLESS_EMPTY] = ()
    """The files that its conversation had when the call was made."""


class Escalation(Record):
    """Approvers and channels to add once a request has waited for `after` seconds."""

    after: float
    approvers: tuple[str, ...] = ()
    notify: tuple[str, ...] = ()


class Terms(Record):
    """What one ask rule demands. Durations are seconds; `approvers=None` means any person."""

    name: str
    timeout: float
    fingerprint: str = ""
    """A hash that changes whenever the rule does, which makes the rule's grants lapse."""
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
    """Set if the rule asks because its condition could not be evaluated. Says what failed."""
    budget: str | None = None
    """Set if the rule asks because the call does not fit its budget. Says why."""
    note: str | None = None
    """Set if `approvers_from` failed, or named unknown or too few people. Says who is asked."""
    delegation: bool = False
    """Whether a deputy may vote, and a seat may be reassigned."""
    claim_within: Annotated[float | None, UNLESS_EMPTY] = None
    """How long an outside caller has to claim the approval, if the rule says."""

    @property
    def needs_people(self) -> bool:
        """Whether the rule asks because of a failed condition or a budget. No grant covers that."""
        return bool(self.error or self.budget)

    @property
    def grantable(self) -> bool:
        """Whether a grant may meet this rule."""
        return self.quorum == 1 and not self.needs_people


class Charge(Record):
    """What an allowed call must take from one budget. `by` may hold a secret."""

    rule: str
    shape: str
    """A hash of which calls the rule counts, and how. It lets a renamed rule keep its budget."""
    max: float
    per: float | None
    """The length of the budget's window in seconds, or None for a budget per run."""
    by: str = ""
    amount: float
    terms: Terms
    """Who is asked if the charge does not fit the budget."""


class Verdict(Record):
    """What policy says of a call: allow, deny, or ask on these `terms`."""

    effect: Effect
    reason: str
    rules: tuple[str, ...] = ()
    """Names of the matching rules that had this effect."""
    terms: tuple[Terms, ...] = ()
    """Never empty when the effect is `ask`, and always empty otherwise."""
    charges: tuple[Charge, ...] = ()
    """An `allow` holds only once the ledger has reserved all of these."""
    errors: tuple[str, ...] = ()
    mode: Mode = "default"
    policy_version: str = ""

    def for_people(self) -> JsonObject:
        """Return the verdict as JSON for people, without the charges' `by`, which may be secret."""
        return self.model_dump(mode="json", exclude={"charges": {"__all__": {"by"}}})


def strictest(verdicts: Iterable[Verdict]) -> Verdict:
    """Combine several policies' verdicts: any deny wins, and every rule and budget counts."""
    order = ("deny", "ask", "allow")
    first, *others = sorted(verdicts, key=lambda verdict: order.index(verdict.effect))
    if first.effect == "allow":
        charges = (charge for verdict in (first, *others) for charge in verdict.charges)
        return first.but(charges=tuple(dict.fromkeys(charges)))
    if first.effect == "deny":
        return first
    terms = list(first.terms)
    for other in others:
        for new in other.terms:
            terms = with_terms(terms, new, other.policy_version)
    return first.but(terms=tuple(terms))


def with_terms(terms: list[Terms], new: Terms, mark: str) -> list[Terms]:
    """Add a rule's terms to a list, unless the same version of the rule is there already.

    If another version has the same name, the new terms are named `name@mark`.
    """
    for index, known in enumerate(terms):
        if known.fingerprint == new.fingerprint:
            both = known.but(delegation=known.delegation and new.delegation)
            return [*terms[:index], both, *terms[index + 1 :]]
    clash = any(new.name == known.name for known in terms)
    return [*terms, new.but(name=f"{new.name}@{mark}") if clash else new]


def asks_for_more(before: Verdict, after: Verdict) -> bool:
    """Tell whether `after` demands anything that an approval under `before` would not meet."""

    def demands(verdict: Verdict) -> set[object]:
        return {
            (terms.fingerprint, frozenset(terms.approvers or ()), terms.needs_people)
            for terms in verdict.terms
        }

    return not demands(after) <= demands(before)
