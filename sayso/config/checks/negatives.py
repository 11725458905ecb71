"""Finding allow rules that are meant for small amounts, and let any negative one through."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from sayso.config.checks.sample_calls import combinations, values_to_try, with_values
from sayso.config.checks.tool_schemas import KeyPath, may_be_any_negative
from sayso.core.calls.verdicts import Call
from sayso.core.runs.run import AgentInfo, ToolInfo
from sayso.policy import Policy
from sayso.policy.conditions import condition
from sayso.policy.rules import Rule

_HUGE, _MOST_TRIED = 10**12, 100


def find(policy: Policy, agents: Sequence[AgentInfo]) -> Iterator[tuple[str, str]]:
    """Find the allow rules that give a number an upper limit but no lower limit.

    Yields each rule's name with a note, which is worded to follow "Rule 'NAME'".
    """
    policy = policy.in_default_mode()
    found = {
        (rule, ".".join(path)): tool.name
        for agent in agents
        for tool in agent.tools
        if not tool.read_only
        for rule, path in _of_tool(policy, agent.name, tool)
    }
    for (rule, name), tool_name in found.items():
        yield (
            rule,
            f"bounds {name} only from above, so {tool_name} runs unasked with any negative value. "
            f"Add `{name} >= 0`, or give the argument a type such as PositiveFloat.",
        )


def _of_tool(policy: Policy, agent: str, tool: ToolInfo) -> Iterator[tuple[str, KeyPath]]:
    call = Call(agent=agent, tool=tool.name, arguments={})
    rules = policy.rules_for(call)
    # Supply every value that any rule's condition reads. A missing value would make that condition
    # fail, and an ask or deny rule matches when its condition fails.
    for_others = {key: values[:1] for key, values in values_to_try(rules).items()}
    for rule in rules:
        if rule.effect != "allow" or not rule.when:
            continue
        # Also try the number 1. In `args.amount <= facts.limit`, no literal shows that
        # `facts.limit` should be given a number.
        values = for_others | {key: [*each, 1] for key, each in values_to_try([rule]).items()}
        for path in condition(rule.when).arguments:
            key = ("args", *path)
            tried = islice(combinations(values | {key: [_HUGE]}), _MOST_TRIED)
            if may_be_any_negative(tool.parameters, path) and any(
                _allows(policy, rule, call, chosen | {key: -_HUGE})
                and not _allows(policy, rule, call, chosen)
                for chosen in tried
            ):
                yield rule.label, key


def _allows(policy: Policy, rule: Rule, call: Call, chosen: dict[KeyPath, Any]) -> bool:
    verdict = policy.assess(with_values(call, chosen))
    return verdict.effect == "allow" and rule.label in verdict.rules
