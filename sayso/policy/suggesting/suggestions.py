"""Suggesting rules: each is learnt from a tool's earlier decisions, and tested on later ones."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count

from pydantic import ValidationError
from ruamel.yaml import YAML

from sayso.core.base import JsonObject, Record
from sayso.core.calls.verdicts import Call
from sayso.core.errors import Invalid
from sayso.core.requests.precedents import Precedent
from sayso.policy.policy import Policy
from sayso.policy.rules import DEFAULT_RULE, Rule, is_glob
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
    """The rule as it would be written in the config."""
    narrow: dict[str, str]
    """Maps each ask rule that would override this rule to the `when` that it should have instead.

    Ask beats allow, so the new `when` excludes the calls that this rule allows.
    """
    asked_by: tuple[str, ...]
    prompts_saved: int
    decisions: int
    """How many past decisions there are on this agent's calls to this tool."""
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

    def as_yaml(self) -> str:
        """Write the rule as an item of `rules`, with any change to an ask rule as a comment.

        If several suggestions narrow the same ask rule, the user must join their conditions with
        `&&`.
        """
        lines = _dumped([self.rule])
        for name, when in self.narrow.items():
            lines += [f"# Ask beats allow, so also give the rule {name!r} this condition:"]
            lines += [f"#   {line}" for line in _dumped({"when": when})]
        return "\n".join(lines)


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

    Each rule is learnt from the earlier 70% of a tool's decisions, and tested on the rest.
    """
    policy = policy.in_default_mode()
    by_tool: dict[tuple[str, str | None, str], list[Precedent]] = defaultdict(list)
    for each in past:
        by_tool[each.call.agent, each.call.server, each.call.tool].append(each)
    found: list[Suggestion] = []
    passed = []
    for (agent, server, tool), own in by_tool.items():
        # A rule that names no server covers every server's tool of that name.
        alike = (p for (a, _, t), some in by_tool.items() if (a, t) == (agent, tool) for p in some)
        refused = [each for each in (own if server else alike) if not each.approved]
        names = {*policy.rules, *(each.rule["name"] for each in found)}
        tried = list(_Trial(policy, own, refused, least, names).results())
        found += (good := [each for each in tried if isinstance(each, Suggestion)])
        if tried and not good:
            about = {"agent": agent, "server": server, "tool": tool}
            passed.append(Passed.model_validate(about | {"decisions": len(own), "why": tried[0]}))
    found.sort(key=lambda each: (-each.prompts_saved, each.rule["name"]))
    passed.sort(key=lambda each: (-each.decisions, each.tool))
    return Findings(decisions=len(past), suggestions=found, passed_over=passed)


class _Trial:
    """Tries the candidates for one agent's tool."""

    def __init__(
        self,
        policy: Policy,
        own: list[Precedent],
        refused: list[Precedent],
        least: int,
        names: set[str],
    ) -> None:
        self._own, self._refused, self._least, self._names = own, refused, least, names
        self._call = own[0].call
        in_scope = {rule.label: rule for each in own for rule in policy.rules_for(each.call)}
        self._policy = policy.with_rules(list(in_scope.values()))
        self._split = max(1, int(len(own) * _LEARNT_SHARE))
        verdicts = (self._policy.assess(each.call) for each in own)
        self._asked = {at: v for at, v in enumerate(verdicts) if v.effect == "ask"}

    def results(self) -> Iterator[Suggestion | str]:
        """Try each candidate rule, and yield a `Suggestion` or the reason why it is unsuitable.

        The last item is always a general reason, which `suggest` reports if there was no candidate.
        If the current policy would ask about none of the tool's calls, there is no prompt to save,
        and nothing is yielded.
        """
        if not self._asked:
            return
        # A rule that cannot be written, say for a name with a comma in it, is not suggested.
        with suppress(Invalid, ValidationError):
            for candidate in candidates.for_tool(self._own[: self._split]):
                yield self._try(candidate)
        refusals = sum(not each.approved for each in self._own)
        yield (
            f"people rejected or edited {refusals}, and no condition tells those from the rest"
            if refusals
            else "no condition can bound what its calls do"
        )

    def _try(self, candidate: Candidate) -> Suggestion | str:
        call, own = self._call, self._own
        if any(is_glob(name) for name in (call.agent, call.tool, call.server or "")):
            return "its name would be read as a pattern"
        if wrong := sum(may_meet(candidate.when, each) for each in self._refused):
            return f"the best rule would have allowed {wrong} that people rejected or edited"
        rule = self._rule(candidate)
        covered = [at for at in self._asked if may_meet(candidate.when, own[at])]
        asking = {terms.name: terms for at in covered for terms in self._asked[at].terms}
        # A quorum, or a ban on self-approval, is a deliberate control: never suggest a way round.
        guarded = {name for name, t in asking.items() if t.quorum > 1 or not t.self_approval}
        covered = [at for at in covered if guarded.isdisjoint(self._asked[at].rules)]
        asked_by = sorted({name for at in covered for name in self._asked[at].rules})
        rules = self._policy.rules
        narrow = {
            name: _narrowed(rules[name], call, candidate.when)
            for name in asked_by
            if name in rules and rules[name].effect == "ask"
        }
        changed = [r.but(when=narrow[n]) if n in narrow else r for n, r in rules.items()]
        pasted = self._policy.with_rules([*changed, Rule.model_validate(rule)])
        allowed = [at for at in self._asked if pasted.assess(own[at].call).effect == "allow"]
        later = [own[at].approved for at in allowed if at >= self._split]
        needed = min(self._least, LEAST_FOR_READS) if candidate.reads else self._least
        if self._refused and candidate.kind == "usual":
            # Ranges were fitted to avoid the refusals, so demand more evidence.
            needed += needed // 2
        if guarded and (not covered or DEFAULT_RULE in guarded):
            return f"rule {min(guarded)!r} wants a second person"
        if len(allowed) < needed:
            return f"a rule would rest on {len(allowed)} of the {needed} approvals that it needs"
        if not later:
            return "the best rule would have saved none of the latest prompts"
        return Suggestion(
            rule=rule,
            narrow=narrow,
            asked_by=tuple(asked_by),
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
        name = next(each for each in numbered if each not in self._names)
        keys = {"name": name, "agent": call.agent, "server": call.server, "tool": call.tool}
        keys |= {"when": candidate.when, "effect": "allow"}
        return {key: value for key, value in keys.items() if value}


def _narrowed(asking: Rule, call: Call, when: str | None) -> str:
    """Rewrite an ask rule's condition to exclude the calls that a suggestion allows."""
    names = {"tool": call.tool, "agent": call.agent, "server": call.server}
    same = [
        f"{key} == {json.dumps(name, ensure_ascii=False)}"
        for key, name in names.items()
        # An ask rule's `agent` also covers that agent's sub-agents.
        if name and (key == "agent" or getattr(asking, key) != (name,))
    ]
    exception = f"!({' && '.join([*same, *filter(None, [when])])})"
    # A `//` comment in the old condition would swallow whatever is added to its line.
    old = asking.when and asking.when.strip() + "\n" * ("//" in asking.when)
    return f"({old}) && {exception}" if old else exception


def _dumped(value: object) -> list[str]:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 1_000_000
    yaml.dump(value, text)
    return text.getvalue().splitlines()
