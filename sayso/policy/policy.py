"""`Policy`, which turns rules and a call into a verdict."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self

from pydantic import ValidationError

from sayso.core.base import JsonObject, explain
from sayso.core.calls.verdicts import Call, Effect, Escalation, Mode, Terms, Verdict
from sayso.core.errors import ConfigError
from sayso.core.ids import digest
from sayso.core.people.end_users import END_USER
from sayso.core.people.roster import Roster
from sayso.core.wording.text import union
from sayso.policy.approvers_from import named_by
from sayso.policy.budgets import charge_of
from sayso.policy.conditions import Condition, ConditionError, Inputs, condition
from sayso.policy.rules import (
    DEFAULT_RULE,
    QUESTIONS_RULE,
    Asking,
    Document,
    Rule,
    is_glob,
    matches,
)
from sayso.policy.spellings import is_alike

log = logging.getLogger(__name__)

_NO_RULE: dict[Effect, str] = {
    "allow": "No rule covers this call, and the default is to allow.",
    "ask": "No rule covers this call, and the default is to ask.",
    "deny": "No rule covers this call, and the default is to deny.",
}


@dataclass(frozen=True)
class Match:
    """Whether one rule matches one call, and why."""

    name: str
    rule: Rule
    matched: bool
    why: str
    error: str | None = None
    exact: bool = True
    """False if the rule spells the call's tool, agent or server in another way."""


class _Candidate(NamedTuple):
    """A rule that covers a tool, agent and server."""

    name: str
    when: Condition | None
    exact: bool
    spellings: list[JsonObject]
    """Other spellings of those names, with which the condition is also tried."""


class Policy:
    """A set of rules that gives verdicts. Immutable, and safe to share among threads.

    A rule is skipped cheaply if it is for another tool, or if its condition requires a string or a
    range that the call lacks. Every other condition is evaluated.
    """

    def __init__(self, document: Document | None = None) -> None:
        self._document = document = document or Document()
        self.mode: Mode = document.mode
        self.rules = {rule.label: rule for rule in document.rules}
        if len(self.rules) != len(document.rules):
            raise ConfigError("Two rules of the policy have the same name.")
        self.default = document.default
        self._conditions = {n: condition(r.when) for n, r in self.rules.items() if r.when}
        self._askers: dict[str, Asking] = {
            name: rule if rule.effect == "ask" else self.default
            for name, rule in self.rules.items()
            if rule.effect == "ask" or rule.budget
        }
        self._askers[DEFAULT_RULE] = self.default
        self._terms = {name: self._terms_for(name, each) for name, each in self._askers.items()}
        self.delegates = document.delegation or any(t.delegation for t in self._terms.values())
        """Whether any request could take a deputy's vote."""
        self.budget_shapes = {name: rule.shape for name, rule in self.rules.items() if rule.budget}
        self._in_scope = lru_cache(1024)(self._find_in_scope)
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

    def in_default_mode(self) -> "Policy":
        return self if self.mode == "default" else Policy(self._document.but(mode="default"))

    def with_rules(self, rules: Sequence[Rule]) -> "Policy":
        return Policy(self._document.but(rules=tuple(rules)))

    def rules_for(self, call: Call) -> list[Rule]:
        """List the rules that cover a call's tool, agent and server, whatever their conditions."""
        found = self._in_scope(call.tool, call.agent, call.server, call.above)
        return [self.rules[each.name] for each in found]

    def terms_of(self, name: str) -> Terms | None:
        """Return the current terms of an ask rule, of `default`, or of a rule with a budget."""
        return self._terms.get(name)

    def approvers_from(self, name: str) -> str | None:
        return self._askers[name].approvers_from if name in self._askers else None

    def question_terms(self, default_timeout: float | None = None) -> Terms:
        questions = self._document.questions
        return Terms(
            name=QUESTIONS_RULE,
            fingerprint=digest([QUESTIONS_RULE, questions.as_written()])[:16],
            timeout=questions.timeout or default_timeout or self._document.timeout,
            approvers=questions.approvers,
            delegation=self._document.delegation,
            notify=union(questions.notify, self._document.notify),
        )

    def end_user_terms(self) -> Terms:
        """Return the terms of a question that is put to a run's end user."""
        terms = self.question_terms()
        return terms.but(approvers=(END_USER,), delegation=False, notify=self._document.notify)

    def assess(self, call: Call, roster: Roster | None = None) -> Verdict:
        """Give the verdict on a call. This never raises: a call that cannot be assessed is denied.

        `roster` holds the people whom an `approvers_from` can name.
        """
        try:
            verdict = self._assess(call, roster or Roster())
        except Exception as error:
            # Only the type: an exception's text may quote an argument.
            reason = f"Policy could not assess this call ({type(error).__name__})."
            log.error("%s The tool was %r.", reason, call.tool)
            verdict = Verdict(effect="deny", reason=reason, errors=(reason,))
        return verdict.but(mode=self.mode, policy_version=self.version)

    def match(self, call: Call) -> list[Match]:
        """Return every rule in the order written, with whether and why it matches."""
        inputs = Inputs(call)
        return [
            Match(name, rule, False, miss)
            if (miss := _out_of_scope(rule, call))
            else self._test(self._candidate(name, call), call, inputs)
            for name, rule in self.rules.items()
        ]

    def _test(self, candidate: _Candidate, call: Call, inputs: Inputs) -> Match:
        match = self._evaluate(candidate.name, inputs)
        others = (self._evaluate(match.name, Inputs(call.but(**s))) for s in candidate.spellings)
        respelt = None if _counts(match) else next(filter(_counts, others), None)
        if candidate.exact and not respelt:
            return match
        match = respelt or match
        return replace(match, exact=False, why=f"{match.why}, for another spelling of the name")

    def _evaluate(self, name: str, inputs: Inputs) -> Match:
        rule, when = self.rules[name], self._conditions.get(name)
        if when is None:
            return Match(name, rule, True, "it covers this call and has no condition")
        try:
            holds = when.holds(inputs)
        except ConditionError as cause:
            error = f"The condition of rule {name!r} could not be evaluated: {cause}."
            return Match(name, rule, rule.effect != "allow", f"{cause}", error)
        return Match(name, rule, holds, f"its condition is {str(holds).lower()}")

    def _find_in_scope(
        self, tool: str, agent: str, server: str | None, above: tuple[str, ...]
    ) -> list[_Candidate]:
        call = Call(agent=agent, tool=tool, server=server, above=above, arguments={})
        # Sort by name, so that the order of the rules in the file does not even change the wording.
        names = sorted(name for name, rule in self.rules.items() if not _out_of_scope(rule, call))
        return [self._candidate(name, call) for name in names]

    def _candidate(self, name: str, call: Call) -> _Candidate:
        rule, when = self.rules[name], self._conditions.get(name)
        spellings = when.other_spellings(call) if when and _restricts(rule) else []
        return _Candidate(name, when, not _out_of_scope(rule, call, exactly=True), spellings)

    def _assess(self, call: Call, roster: Roster) -> Verdict:
        if self.mode == "yolo":
            return Verdict(effect="allow", reason="Mode yolo skips policy.")
        inputs = Inputs(call)
        tested = [
            self._test(each, call, inputs)
            for each in self._in_scope(call.tool, call.agent, call.server, call.above)
            if each.when is None or each.spellings or not each.when.is_surely_false(inputs)
        ]
        matched = [match for match in tested if match.matched]
        verdict = _with_exceptions(self._weigh(call, matched), call, matched)
        # If a budget rule's condition failed, ask under that rule. Otherwise a grant or a decider
        # for `default` could approve a call that the budget was meant to limit.
        budget_failed = DEFAULT_RULE in verdict.rules and any(
            m.error and m.rule.budget for m in tested
        )
        if (verdict.effect == "allow" or budget_failed) and self.mode != "auto_approve":
            verdict = self._with_budgets(verdict, call, tested, inputs)
        verdict = verdict.but(
            errors=tuple(match.error for match in tested if match.error),
            terms=tuple(self._named(terms, inputs, roster) for terms in verdict.terms),
            charges=tuple(
                c.but(terms=self._named(c.terms, inputs, roster)) for c in verdict.charges
            ),
        )
        if not call.end_user:
            verdict = _without_end_user(verdict)
        if self.mode == "auto_approve" and verdict.effect == "ask":
            # A failed condition makes an ask rule match. That must not turn a denial into an allow.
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
            return self._by_ask_rules(call, ask, allow)
        if allow := [m for m in allow if _can_allow(m, call) and not m.rule.instead_of]:
            return _by_rules("allow", "Allowed by", allow)
        effect, reason = self._without_rules(call)
        if effect != "ask":
            return Verdict(effect=effect, reason=reason)
        terms = (self._asking(DEFAULT_RULE, call),)
        return Verdict(effect="ask", reason=reason, rules=(DEFAULT_RULE,), terms=terms)

    def _by_ask_rules(self, call: Call, ask: Sequence[Match], allow: Sequence[Match]) -> Verdict:
        """Give the verdict on a call that some ask rules match.

        A rule that matches only by another spelling of the call's names must not make the call
        easier to approve. So its decider is not used. And if no ask rule matches exactly, a denial
        or a stricter `default` that would apply without these rules still applies.
        """
        terms = [self._asking(match.name, call, match.error) for match in ask]
        terms = [t if m.exact else t.but(decider=None) for m, t in zip(ask, terms, strict=True)]
        if not any(match.exact for match in ask):
            without = self._weigh(call, allow)
            if without.effect == "deny":
                return without
            # A default that any one person can meet adds nothing, so keep only a stricter default.
            terms += filter(_is_narrow, without.terms)
        verdict = _by_rules("ask", "Approval is needed under", ask)
        return verdict.but(terms=tuple(terms), rules=tuple(each.name for each in terms))

    def _with_budgets(
        self, allowed: Verdict, call: Call, tested: Sequence[Match], inputs: Inputs
    ) -> Verdict:
        """Add a charge to the verdict for every budget that covers the call.

        If any charge cannot be computed, return an ask verdict instead.
        """
        charges, terms = [], []
        for match in (m for m in tested if m.rule.budget and _counts(m)):
            asking = self._asking(match.name, call)
            try:
                if match.error:
                    raise ConditionError(match.why)
                charges.append(charge_of(match.rule, inputs, asking))
            except ConditionError as cause:
                why = f"The budget of rule {match.name!r} cannot count this call: {cause}."
                terms.append(asking.but(budget=why))
        if not terms:
            return allowed.but(charges=tuple(charges))
        reason, rules = " ".join(str(t.budget) for t in terms), tuple(t.name for t in terms)
        return Verdict(effect="ask", reason=reason, rules=rules, terms=tuple(terms))

    def _without_rules(self, call: Call) -> tuple[Effect, str]:
        if call.requires_approval:
            return "ask", "The tool requires approval, and no allow rule that names it matches."
        if call.read_only:
            return "allow", "The tool is read-only."
        if call.requires_approval is False:
            return "allow", "The tool needs no approval."
        return self.default.effect, _NO_RULE[self.default.effect]

    def _asking(self, name: str, call: Call, error: str | None = None) -> Terms:
        terms = self._terms[name]
        if call.default_timeout and not self._askers[name].timeout:
            terms = terms.but(timeout=call.default_timeout)
        # A rule's decider is meant only for calls that meet the rule's condition. If the condition
        # could not be evaluated, ask people instead.
        return terms.but(error=error, decider=None) if error else terms

    def _named(self, terms: Terms, inputs: Inputs, roster: Roster) -> Terms:
        source = self.approvers_from(terms.name)
        return named_by(source, terms, inputs, roster) if source else terms

    def _terms_for(self, name: str, asker: Asking) -> Terms:
        rule, document = self.rules.get(name), self._document
        if asker is rule:
            fingerprint = asker.fingerprint
        else:
            written = {key: value for key, value in asker.as_written().items() if key != "effect"}
            fingerprint = digest([name, written] if written else name)[:16]
        steps = sorted(asker.escalate, key=lambda step: step.after)
        return Terms(
            name=name,
            fingerprint=fingerprint,
            timeout=asker.timeout or document.timeout,
            reason=rule.reason if rule and asker is rule else None,
            approvers=asker.approvers,
            quorum=asker.quorum,
            self_approval=asker.self_approval,
            delegation=document.delegation if asker.delegation is None else asker.delegation,
            on_timeout=asker.on_timeout,
            remind_every=asker.remind_every,
            claim_within=asker.claim_within,
            escalate=tuple(Escalation(**step.model_dump()) for step in steps),
            notify=union(asker.notify, document.notify),
            # No decider for a budget: its purpose is that a person looks once it has run out.
            decider=None if rule and rule.budget else asker.decider,
        )


def _without_end_user(verdict: Verdict) -> Verdict:
    """Take `end_user` out of the approvers, and deny the call if a rule then asks nobody."""
    terms = []
    for each in verdict.terms:
        if END_USER in (each.approvers or ()):
            each = each.but(approvers=tuple(n for n in each.approvers or () if n != END_USER))
        if each.approvers == ():
            reason = f"Rule {each.name!r} asks the end user, and this run has none."
            return Verdict(effect="deny", reason=reason, rules=(each.name,), errors=verdict.errors)
        terms.append(each)
    return verdict.but(terms=tuple(terms))


def _counts(match: Match) -> bool:
    """Tell whether a rule matched a call, or its condition could not be evaluated.

    An allow rule whose condition fails does not match. Its budget must still be considered, so
    `matched` alone is not enough.
    """
    return match.matched or match.error is not None


def _is_narrow(terms: Terms) -> bool:
    return bool(terms.approvers) or terms.quorum > 1 or not terms.self_approval


def _restricts(rule: Rule) -> bool:
    return rule.effect != "allow" or rule.budget is not None


def _out_of_scope(rule: Rule, call: Call, exactly: bool = False) -> str | None:
    covers = is_alike if _restricts(rule) and not exactly else matches
    if not covers(call.tool, rule.tool):
        return "it is for another tool"
    # An ask or deny rule also covers an agent's sub-agents, so that delegating cannot get round it.
    # An allow rule covers only the agent itself.
    agents = (call.agent,) if rule.effect == "allow" else (call.agent, *call.above)
    if not any(covers(agent, rule.agent) for agent in agents):
        return "it is for another agent"
    if rule.server and not call.server:
        return "it is for calls to an MCP server"
    return None if covers(call.server or "", rule.server) else "it is for another server"


def _can_allow(match: Match, call: Call) -> bool:
    names_the_tool = call.tool in (match.rule.tool or ()) and not is_glob(call.tool)
    return match.exact and (names_the_tool or not call.requires_approval)


def _with_exceptions(verdict: Verdict, call: Call, matched: Sequence[Match]) -> Verdict:
    """Allow a call that would ask, if a matching rule's `instead_of` names just the asking rules.

    There is no exception to a rule that asks because its condition failed.
    """
    if verdict.effect != "ask" or any(terms.error for terms in verdict.terms):
        return verdict
    asking = set(verdict.rules)
    exceptions = [m for m in matched if set(m.rule.instead_of) == asking and _can_allow(m, call)]
    return _by_rules("allow", "Allowed by", exceptions) if exceptions else verdict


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
