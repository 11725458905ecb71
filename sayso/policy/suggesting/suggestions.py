"""Suggesting rules: each is learnt from a tool's earlier decisions, and tested on later ones.

A suggested rule is an exception to the rules that ask, which it names in `instead_of`. So the user
only adds a rule. Rewriting an ask rule's `when` would end the grants given under that rule, and
change how it treats calls on which the new condition fails.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count

from pydantic import Field, ValidationError

from sayso.core.base import JsonObject, Record
from sayso.core.calls.verdicts import Terms
from sayso.core.errors import Invalid
from sayso.core.requests.precedents import Precedent
from sayso.policy.policy import Policy
from sayso.policy.rules import Rule, is_glob
from sayso.policy.suggesting import candidates
from sayso.policy.suggesting.candidates import Candidate
from sayso.policy.suggesting.ranges import may_meet

# If people refuse one call in ten, 40 approvals in a row happen by chance 1.5% of the time.
LEAST_APPROVALS = 40
LEAST_FOR_READS = 5
_LEARNT_SHARE = 0.7


class Suggestion(Record):
    """An allow rule to add, with the evidence for it."""

    rule: JsonObject
    narrow: dict[str, str] = Field(default_factory=dict)
    """Always empty, since no ask rule has to change. Programs that read `--json` expect the key."""
    asked_by: tuple[str, ...]
    prompts_saved: int
    decisions: int
    """How many past decisions there are on the tool's calls that the same rules ask about."""
    later_decisions: int
    """How many of the latest decisions were kept back to test the rule."""
    later_saved: int
    later_wrong: int
    """How many of the later calls it would have allowed, though people rejected or edited them."""
    caution: str

    @property
    def evidence(self) -> str:
        return (
            f"It would have saved {self.prompts_saved} of {self.decisions} prompts. Of the "
            f"{self.later_decisions} latest, which it was not learnt from, it allows "
            f"{self.later_saved} that people approved and {self.later_wrong} that they did not."
        )


class Passed(Record):
    """A tool that people were asked about, and why nothing is suggested for it."""

    agent: str
    server: str | None
    tool: str
    decisions: int
    why: str


class Findings(Record):
    decisions: int
    suggestions: list[Suggestion]
    passed_over: list[Passed]


def suggest(policy: Policy, past: Sequence[Precedent], least: int = LEAST_APPROVALS) -> Findings:
    """Find allow rules to add to a policy. `past` must be oldest first.

    Each rule is learnt from the earlier 70% of the decisions that it could replace, and tested on
    the rest.
    """
    policy = policy.in_default_mode()
    by_tool: dict[tuple[str, str | None, str], list[Precedent]] = defaultdict(list)
    for each in past:
        by_tool[each.call.agent, each.call.server, each.call.tool].append(each)
    on_servers = {(agent, tool) for agent, server, tool in by_tool if server}
    found: list[Suggestion] = []
    passed, names = [], set(policy.rules)
    for (agent, server, tool), own in by_tool.items():
        in_scope = {rule.label: rule for each in own for rule in policy.rules_for(each.call)}
        scoped = policy.with_rules(list(in_scope.values()))
        refused = [each for each in own if not each.approved]
        # A rule that names no server would also cover a server's tool of the same name.
        scope = 'server == ""' if not server and (agent, tool) in on_servers else None
        tried = [
            result
            for terms, asked in _by_asking_rules(scoped, own)
            for result in _Trial(scoped, terms, asked, refused, scope, least, names).results()
        ]
        found += (good := [each for each in tried if isinstance(each, Suggestion)])
        if tried and not good:
            about = {"agent": agent, "server": server, "tool": tool}
            passed.append(Passed.model_validate(about | {"decisions": len(own), "why": tried[0]}))
    found.sort(key=lambda each: (-each.prompts_saved, each.rule["name"]))
    passed.sort(key=lambda each: (-each.decisions, each.tool))
    return Findings(decisions=len(past), suggestions=found, passed_over=passed)


def _by_asking_rules(
    policy: Policy, own: Sequence[Precedent]
) -> list[tuple[tuple[Terms, ...], list[Precedent]]]:
    """Group decisions by the rules that ask about their calls, with the largest group first.

    Exceptions are ignored here. Otherwise, once a suggestion was added, only the outliers that it
    left would remain, and the next suggestion would be learnt from them.
    """
    policy = policy.with_rules([rule for rule in policy.rules.values() if not rule.instead_of])
    groups: dict[object, tuple[tuple[Terms, ...], list[Precedent]]] = {}
    for each in own:
        verdict = policy.assess(each.call)
        if verdict.effect == "ask":
            key = tuple((terms.name, terms.needs_people) for terms in verdict.terms)
            groups.setdefault(key, (verdict.terms, []))[1].append(each)
    return sorted(groups.values(), key=lambda group: -len(group[1]))


class _Trial:
    """Tries the candidates for those calls to one agent's tool that the same rules ask about."""

    def __init__(
        self,
        policy: Policy,
        terms: Sequence[Terms],
        own: list[Precedent],
        refused: list[Precedent],
        scope: str | None,
        least: int,
        names: set[str],
    ) -> None:
        """`refused` has the tool's refusals under any rule. `names` gains each suggested name."""
        self._policy, self._terms, self._own, self._refused = policy, terms, own, refused
        self._scope, self._least, self._names = scope, least, names
        self._call = own[0].call
        self._split = max(1, int(len(own) * _LEARNT_SHARE))
        self._asked = [at for at, p in enumerate(own) if policy.assess(p.call).effect == "ask"]

    def results(self) -> Iterator[Suggestion | str]:
        """Try each candidate rule, and yield a `Suggestion` or the reason why it is unsuitable.

        The last item is always a general reason, which `suggest` reports if there was no candidate.
        If the current policy would ask about none of the calls, there is no prompt to save, and
        nothing is yielded.
        """
        if not self._asked:
            return
        # A quorum, or a ban on self-approval, is a deliberate control: never suggest a way round.
        if guarded := [t.name for t in self._terms if t.quorum > 1 or not t.self_approval]:
            yield f"rule {guarded[0]!r} wants a second person"
            return
        if failing := [terms.name for terms in self._terms if terms.needs_people]:
            yield f"rule {failing[0]!r} asks because it cannot be evaluated for these calls"
            return
        earlier = self._own[: self._split]
        here = set(map(id, self._own))
        earlier += [each for each in self._refused if id(each) not in here]
        # A rule that cannot be written, say for a name with a comma in it, is not suggested.
        with suppress(Invalid, ValidationError):
            for candidate in candidates.for_tool(earlier):
                yield self._try(candidate)
        if refusals := len(self._refused):
            yield f"people rejected or edited {refusals}, and no bound tells those from the rest"
        elif len(self._asked) < self._least:
            yield f"a rule needs {self._least} approvals"
        else:
            yield "no condition can bound what its calls do"

    def _try(self, candidate: Candidate) -> Suggestion | str:
        call, own = self._call, self._own
        if any(is_glob(name) for name in (call.agent, call.tool, call.server or "")):
            return "its name would be read as a pattern"
        if wrong := sum(may_meet(candidate.firm or candidate.when, p) for p in self._refused):
            return f"the best bounds would have allowed {wrong} that people rejected or edited"
        rule = self._rule(candidate)
        pasted = self._policy.with_rules([*self._policy.rules.values(), Rule.model_validate(rule)])
        allowed = [at for at in self._asked if pasted.assess(own[at].call).effect == "allow"]
        later = [own[at].approved for at in allowed if at >= self._split]
        needed = min(self._least, LEAST_FOR_READS) if candidate.reads else self._least
        if self._refused and candidate.kind == "usual":
            # Ranges were fitted to avoid the refusals, so demand more evidence.
            needed += needed // 2
        if len(allowed) < needed:
            return f"a rule would rest on {len(allowed)} of the {needed} approvals that it needs"
        if not later:
            return "the best rule would have saved none of the latest prompts"
        self._names.add(rule["name"])
        return Suggestion(
            rule=rule,
            asked_by=rule["instead_of"],
            prompts_saved=len(allowed),
            decisions=len(own),
            later_decisions=len(own) - self._split,
            later_saved=sum(later),
            later_wrong=later.count(False),
            caution=candidate.caution,
        )

    def _rule(self, candidate: Candidate) -> JsonObject:
        call = self._call
        stem = re.sub(r"[^\w.]+", "-", f"{call.agent} {call.tool} {candidate.kind}")
        numbered = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        keys = {
            "name": next(each for each in numbered if each not in self._names),
            "agent": call.agent,
            "server": call.server,
            "tool": call.tool,
            "when": " && ".join(filter(None, [self._scope, candidate.when])),
            "effect": "allow",
            "instead_of": [terms.name for terms in self._terms],
        }
        return {key: value for key, value in keys.items() if value}
