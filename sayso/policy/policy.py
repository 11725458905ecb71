"""From rules and a call to a verdict."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from pydantic import ValidationError

from sayso.core.base import JsonObject, explain
from sayso.core.errors import ConfigError
from sayso.core.ids import digest
from sayso.core.text import union
from sayso.core.verdicts import Call, Effect, Escalation, Mode, Terms, Verdict
from sayso.policy.conditions import Condition, ConditionError, Facts
from sayso.policy.rules import DEFAULT_RULE, QUESTIONS_RULE, Document, Rule, is_glob, matches

log = logging.getLogger(__name__)

_NO_RULE: dict[Effect, str] = {
    "allow": "No rule covers this call, and the default is to allow.",
    "ask": "No rule covers this call, and the default is to ask.",
    "deny": "No rule covers this call, and the default is to deny.",
}


@dataclass(frozen=True)
class Match:
    """How one rule met one call."""

    name: str
    rule: Rule
    matched: bool
    why: str
    error: str | None = None


class Policy:
    """All rules. Immutable, and safe to share among threads."""

    def __init__(self, document: Document | None = None) -> None:
        self._document = document = document or Document()
        self.mode: Mode = document.mode
        self.rules = {rule.label: rule for rule in document.rules}
        if len(self.rules) != len(document.rules):
            raise ConfigError("Two rules of the policy have the same name.")
        self._conditions = {n: Condition(r.when) for n, r in self.rules.items() if r.when}
        self._terms = {n: self._terms_for(r) for n, r in self.rules.items() if r.effect == "ask"}
        self._terms[DEFAULT_RULE] = Terms(
            name=DEFAULT_RULE,
            fingerprint=digest(DEFAULT_RULE)[:16],
            timeout=document.timeout,
            notify=union(document.notify),
        )
        rules = sorted(rule.fingerprint for rule in document.rules)
        self.version = digest({**document.as_written(), "rules": rules})[:12]

    def to_document(self) -> JsonObject:
        return self._document.as_written()

    @classmethod
    def from_document(cls, document: JsonObject) -> Self:
        """Read a policy. An unknown key raises, because ignoring it could loosen a rule."""
        try:
            return cls(Document.model_validate(document))
        except ValidationError as error:
            raise ConfigError(f"The stored policy cannot be read: {explain(error)}") from None

    def terms_of(self, name: str) -> Terms | None:
        """Return the present terms of an ask rule, or of the implicit rule `default`."""
        return self._terms.get(name)

    def question_terms(self, default_timeout: float | None = None) -> Terms:
        questions = self._document.questions
        return Terms(
            name=QUESTIONS_RULE,
            fingerprint=digest([QUESTIONS_RULE, questions.as_written()])[:16],
            timeout=questions.timeout or default_timeout or self._document.timeout,
            approvers=questions.approvers,
            notify=union(questions.notify, self._document.notify),
        )

    def assess(self, call: Call) -> Verdict:
        """Give the verdict on a call. It never raises: one that cannot be assessed is denied."""
        try:
            verdict = self._assess(call)
        except Exception as error:
            # Only the type: an exception's text may quote an argument.
            reason = f"Policy could not assess this call ({type(error).__name__})."
            log.error("%s The tool was %r.", reason, call.tool)
            verdict = Verdict(effect="deny", reason=reason, errors=(reason,))
        return verdict.but(mode=self.mode, policy_version=self.version)

    def match(self, call: Call) -> list[Match]:
        """Return every rule in the order written, with whether and why it matches."""
        facts = Facts(call)
        return [
            Match(name, rule, False, miss)
            if (miss := _out_of_scope(rule, call))
            else self._test(name, facts)
            for name, rule in self.rules.items()
        ]

    def _test(self, name: str, facts: Facts) -> Match:
        rule, condition = self.rules[name], self._conditions.get(name)
        if condition is None:
            return Match(name, rule, True, "it covers this call and has no condition")
        try:
            holds = condition.holds(facts)
        except ConditionError as cause:
            error = f"The condition of rule {name!r} could not be evaluated: {cause}."
            return Match(name, rule, rule.effect != "allow", f"{cause}", error)
        return Match(name, rule, holds, f"its condition is {str(holds).lower()}")

    def _assess(self, call: Call) -> Verdict:
        if self.mode == "yolo":
            return Verdict(effect="allow", reason="Mode yolo skips policy.")
        facts = Facts(call)
        # By name, so that the order of the file changes nothing, not even the wording.
        names = sorted(name for name, rule in self.rules.items() if not _out_of_scope(rule, call))
        tested = [self._test(name, facts) for name in names]
        matched = [match for match in tested if match.matched]
        verdict = self._weigh(call, matched)
        verdict = verdict.but(errors=tuple(match.error for match in tested if match.error))
        if self.mode == "auto_approve" and verdict.effect == "ask":
            # A failed condition must not turn what would be denied without it into an allow.
            if self._weigh(call, [match for match in matched if not match.error]).effect == "deny":
                return verdict
            reason = "Mode auto_approve allows this call without asking."
            return verdict.but(effect="allow", terms=(), reason=reason)
        runs_dry = verdict.effect == "allow" and call.read_only
        if self.mode == "dry_run" and verdict.effect != "deny" and not runs_dry:
            reason = "This is a dry run: only allowed read-only calls run."
            return Verdict(effect="deny", reason=reason, errors=verdict.errors)
        return verdict

    def _weigh(self, call: Call, matched: Sequence[Match]) -> Verdict:
        deny, ask, allow = (
            [match for match in matched if match.rule.effect == effect]
            for effect in ("deny", "ask", "allow")
        )
        if deny:
            return _by_rules("deny", "Denied by", deny)
        if ask:
            terms = tuple(self._asking(match.name, call, match.error) for match in ask)
            return _by_rules("ask", "Approval is needed under", ask).but(terms=terms)
        if call.requires_approval:
            allow = [match for match in allow if _names_exactly(match.rule, call.tool)]
        if allow:
            return _by_rules("allow", "Allowed by", allow)
        effect, reason = self._without_rules(call)
        if effect != "ask":
            return Verdict(effect=effect, reason=reason)
        terms = (self._asking(DEFAULT_RULE, call),)
        return Verdict(effect="ask", reason=reason, rules=(DEFAULT_RULE,), terms=terms)

    def _without_rules(self, call: Call) -> tuple[Effect, str]:
        if call.requires_approval:
            return "ask", "The tool requires approval, and no allow rule that names it matches."
        if call.read_only:
            return "allow", "The tool is read-only."
        if call.requires_approval is False:
            return "allow", "The tool needs no approval."
        return self._document.default, _NO_RULE[self._document.default]

    def _asking(self, name: str, call: Call, error: str | None = None) -> Terms:
        terms, rule = self._terms[name], self.rules.get(name)
        if call.default_timeout and not (rule and rule.timeout):
            terms = terms.but(timeout=call.default_timeout)
        # A decider is trusted with the calls that its condition picks, and this may not be one.
        return terms.but(error=error, decider=None) if error else terms

    def _terms_for(self, rule: Rule) -> Terms:
        steps = sorted(rule.escalate, key=lambda step: step.after)
        return Terms(
            name=rule.label,
            fingerprint=rule.fingerprint,
            timeout=rule.timeout or self._document.timeout,
            reason=rule.reason,
            approvers=rule.approvers,
            quorum=rule.quorum,
            self_approval=rule.self_approval,
            on_timeout=rule.on_timeout,
            remind_every=rule.remind_every,
            escalate=tuple(Escalation(**step.model_dump()) for step in steps),
            notify=union(rule.notify, self._document.notify),
            decider=rule.decider,
        )


def _out_of_scope(rule: Rule, call: Call) -> str | None:
    if not matches(call.tool, rule.tool):
        return "it is for another tool"
    # An agent must not get round a rule by delegating, nor lend its own allowance to another.
    agents = (call.agent,) if rule.effect == "allow" else (call.agent, *call.above)
    if not any(matches(agent, rule.agent) for agent in agents):
        return "it is for another agent"
    if rule.server and not call.server:
        return "it is for calls to an MCP server"
    return None if matches(call.server or "", rule.server) else "it is for another server"


def _names_exactly(rule: Rule, tool: str) -> bool:
    return tool in (rule.tool or ()) and not is_glob(tool)


def _by_rules(effect: Effect, lead: str, matched: Sequence[Match]) -> Verdict:
    names = tuple(match.name for match in matched)
    sure = [match for match in matched if not match.error]
    if reasons := union([match.rule.reason for match in sure if match.rule.reason]):
        reason = "; ".join(reasons)
    else:
        listed = ", ".join(repr(name) for name in names)
        reason = f"{lead} {'rules' if len(names) > 1 else 'rule'} {listed}."
    if not sure:
        # The model can often repair its call, if it is told what was wrong with it.
        given = union([match.rule.reason for match in matched if match.rule.reason])
        lead = f"{'; '.join(given).rstrip('.')}." if given else reason
        reason = " ".join([lead, *(match.error or "" for match in matched)])
    return Verdict(effect=effect, reason=reason, rules=names)
