"""Finding gaps in `approvers`: a rule names who approves a tool, but anyone can approve some calls.

The search assesses made-up calls, with values on each side of every literal in the conditions.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import Any

from sayso.config.checks.sample_calls import combinations, values_to_try, with_values
from sayso.config.checks.tool_schemas import KeyPath
from sayso.core.calls.verdicts import Call, Verdict
from sayso.core.runs.run import AgentInfo
from sayso.policy import Policy
from sayso.policy.rules import DEFAULT_RULE, Rule, matches

_MOST_TRIED = 1000


def find(policy: Policy, agents: Sequence[AgentInfo]) -> Iterator[tuple[str, str]]:
    """Find the rules that name approvers for a tool, yet leave some of its calls open to anyone.

    Yields each rule's name with a warning, which is worded to follow "Rule 'NAME'".
    """
    asks = {name: rule for name, rule in policy.rules.items() if rule.effect == "ask"}
    if policy.default.approvers and all(rule.approvers for rule in asks.values()):
        return
    # An exception with no budget asks nobody, and its condition would only cloud the search.
    asking = [rule for rule in policy.rules.values() if rule.budget or not rule.instead_of]
    policy, tried, reported = policy.in_default_mode().with_rules(asking), set(), set()
    for name, rule in asks.items():
        for call in _calls_under(rule, agents) if rule.approvers else ():
            scope = call.tool, call.agent, call.server
            if scope not in tried and call.tool not in reported:
                tried.add(scope)
                if gap := _gap(policy, call):
                    reported.add(call.tool)
                    yield name, f"names who approves {call.tool}, but {gap}"


def _calls_under(rule: Rule, agents: Sequence[AgentInfo]) -> list[Call]:
    """Make up calls, with no arguments, to the tools that a rule covers.

    If no agent that is served here has such a tool, the rule's own names and globs stand in for the
    agent, the tool and the server.
    """
    served = [
        Call(agent=agent.name, tool=tool.name, arguments={}).but(
            read_only=tool.read_only, requires_approval=tool.requires_approval
        )
        for agent in agents
        for tool in agent.tools
        if matches(tool.name, rule.tool) and not rule.server and tool.name != "ask_human"
    ]
    scopes = product(rule.agent or [""], rule.tool or ["*"], rule.server or [None])
    if any(matches(call.agent, rule.agent) for call in served):
        return [call for call in served if rule.tool or matches(call.agent, rule.agent)]
    return [Call(agent=a, tool=tool, server=server, arguments={}) for a, tool, server in scopes]


def _gap(policy: Policy, call: Call) -> str | None:
    """Describe a call of this tool that any person could approve, or return None."""
    rules = policy.rules_for(call)
    excepted = {name for rule in rules for name in rule.instead_of}
    always = [rule for rule in rules if not rule.when and rule.label not in excepted]
    if any(rule.effect == "deny" or rule.approvers for rule in always):
        return None
    is_sure = True
    for number, chosen in enumerate(islice(combinations(values_to_try(rules)), _MOST_TRIED)):
        verdict = policy.assess(with_values(call, chosen))
        if verdict.errors or number == _MOST_TRIED - 1:
            is_sure = False
        elif found := _open_to_anyone(verdict, call, chosen):
            return found
    # The search proves nothing if a condition failed to evaluate, or if there were too many values
    # to try. In that case, check who could approve a call that meets no rule's condition.
    bare = policy.with_rules([rule for rule in rules if not rule.when]).assess(call)
    return None if is_sure else _open_to_anyone(bare, call, None)


def _open_to_anyone(verdict: Verdict, call: Call, chosen: dict[KeyPath, Any] | None) -> str | None:
    asked = verdict.terms or tuple(charge.terms for charge in verdict.charges)
    if not asked or any(terms.approvers for terms in asked):
        return None
    values = " and ".join(f"{'.'.join(p)} is {json.dumps(v)}" for p, v in (chosen or {}).items())
    which = "one that meets no rule's condition" if chosen is None else "one"
    which += f" by {call.agent}" * bool(call.agent) + f" where {values}" * bool(values)
    name = asked[0].name
    if verdict.charges or asked[0].budget:
        which += f", once the budget of rule {name!r} has run out"
    elif name != DEFAULT_RULE:
        return f"any person can approve {which}. Give rule {name!r} `approvers` too."
    return (
        f"any person can approve {which}. "
        "Name someone for the rest, as in `default: {effect: ask, approvers: [NAME]}`."
    )
