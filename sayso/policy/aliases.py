"""Applying rules to a renamed tool, which has its present name and its aliases."""

from collections.abc import Iterable, Sequence

from sayso.core.calls.verdicts import Call, Verdict, strictest
from sayso.core.people.roster import Roster
from sayso.core.runs.run import AgentInfo
from sayso.core.wording.text import union
from sayso.policy.policy import Policy
from sayso.policy.rules import DEFAULT_RULE


class ToolNames:
    """All the names of each renamed tool, among one or several versions of the agents.

    A worker that has only the old name thus learns the new one from the workers that replace it.
    """

    def __init__(self, agents: Sequence[AgentInfo] = ()) -> None:
        self._others: dict[tuple[str, str], tuple[str, ...]] = {}
        renamed = {(a.name, tool.names) for a in agents for tool in a.tools if tool.aliases}
        for agent, names in sorted(renamed):
            versions = [{tool.name for tool in a.tools} for a in agents if a.name == agent]
            for name in names:
                # Some version may have given an old name to a different tool.
                same = [n for n in names if not any({n, name} <= each for each in versions)]
                self._others[agent, name] = union(self._others.get((agent, name), ()), same)

    def of(self, call: Call) -> tuple[str, ...]:
        """List the names of a call's tool, starting with the name in the call."""
        others = () if call.server else self._others.get((call.agent, call.tool), ())
        return union([call.tool], others)


def assess_as(policy: Policy, call: Call, names: Iterable[str], roster: Roster) -> Verdict:
    """Give the verdict on a call whose tool has several names.

    The rules for every name apply, and the strictest verdict wins. The policy's default applies
    only if no rule matches under any name.
    """
    verdicts = [policy.assess(call.but(tool=name), roster) for name in names]
    # A dry run's denial names no rule, although a rule may have caused it.
    if policy.mode != "dry_run":
        ruled = [each for each in verdicts if each.errors or set(each.rules) - {DEFAULT_RULE}]
        verdicts = ruled or verdicts[:1]
    verdict = strictest(verdicts)
    alike = [each for each in verdicts if each.effect == verdict.effect]
    return verdict.but(rules=union(*(each.rules for each in alike)))
