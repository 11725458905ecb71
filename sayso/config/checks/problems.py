"""Checks on one rule at a time: names that match nothing, quorums that cannot be met, and so on."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher

from sayso.config.checks.tool_schemas import keys_at, sample
from sayso.config.source import Place
from sayso.core.calls.verdicts import Call, Terms
from sayso.core.people.end_users import END_USER
from sayso.core.people.roster import Roster
from sayso.core.requests.permissions import able_to_vote
from sayso.core.runs.run import AgentInfo, ToolInfo
from sayso.core.wording.durations import format_duration
from sayso.core.wording.text import did_you_mean, nearest, union
from sayso.policy.conditions import ConditionError, Expression, condition, expression
from sayso.policy.rules import DEFAULT_RULE, Asking, Rule, is_glob, matches
from sayso.policy.spellings import is_alike
from sayso.policy.syntax import tests_presence

Problems = Iterator[tuple[Place, str]]
"""What a check yields: the rule's key that is at fault, and a message to follow "Rule 'NAME'"."""
Aliases = Mapping[tuple[str, str], str]
"""Maps each MCP tool, as `(server, tool)`, to its alias: the name by which the model calls it."""
External = tuple[str, ...]
"""The names and globs of the agents that run elsewhere, whose tools are not known here."""


def of_terms(rule: Asking, terms: Terms, roster: Roster) -> Problems:
    """Find escalations and reminders that do nothing, and a quorum that cannot be met."""
    timeout = format_duration(terms.timeout)
    for index, step in enumerate(rule.escalate):
        if step.after >= terms.timeout:
            yield (
                ("escalate", index, "after"),
                f"escalates after {format_duration(step.after)}, but expires after {timeout}. "
                "Escalate sooner, or raise `timeout`.",
            )
        if step.approvers and rule.approvers is None:
            yield (
                ("escalate", index, "approvers"),
                "already lets any person approve, so this adds nobody. Give the rule `approvers`.",
            )
    if rule.remind_every and rule.remind_every >= terms.timeout:
        repair = "Remind sooner, or raise `timeout`."
        yield ("remind_every",), f"expires after {timeout}, before its first reminder. {repair}"
    yield from _of_quorum(terms, roster)


def of_approvers_from(rule: Asking) -> Problems:
    if rule.approvers_from and "args" in expression(rule.approvers_from).variables:
        yield (
            ("approvers_from",),
            "takes its approvers from `args`, so the model chooses who approves its own call. "
            "Look them up with the tool's `facts`, or read them from `context`.",
        )


def of_budget(rule: Rule) -> Problems:
    if rule.budget and rule.budget.by and "args" in expression(rule.budget.by).variables:
        yield (
            ("budget", "by"),
            "divides its budget by `args`, so the model gets a fresh budget with each new value. "
            "Take `by` from `context`, or from the tool's `facts`.",
        )


def _of_quorum(terms: Terms, roster: Roster) -> Problems:
    added = [n for step in terms.escalate if step.after < terms.timeout for n in step.approvers]
    widest = terms.but(approvers=terms.approvers and (*terms.approvers, *added))
    of_provider = set(union(*roster.mapped.values()))
    # The identity provider's people are not known until they sign in, so cannot be counted.
    if of_provider.intersection(widest.approvers or of_provider):
        return
    able = able_to_vote(widest, roster, None)
    people = [who.name for who in able if who.role == "person"]
    count = (
        f"needs a quorum of {terms.quorum}, and only {len(able)} can vote"
        f"{', escalation included' if added else ''} ({', '.join(who.name for who in able)})"
    )
    if len(able) < terms.quorum and END_USER in (terms.approvers or ()) and not terms.self_approval:
        yield ("self_approval",), "can never be met: `self_approval: false` bars the end user."
    elif len(able) < terms.quorum:
        yield ("quorum",), f"can never be met: it {count}. Add approvers, or lower `quorum`."
    elif len(able) == terms.quorum and people and not terms.self_approval:
        yield (
            ("self_approval",),
            f"can never be met in a run that {' or '.join(people)} starts: it {count}, and "
            "`self_approval: false` takes the starter away. Add an approver or an escalation.",
        )


def of_scope(rule: Rule, agents: Sequence[AgentInfo], external: External) -> Problems:
    """Check the names in a rule against the agents that are served here."""
    if rule.server or not agents:
        return
    local = [agent.name for agent in agents]
    named_external = tuple(pattern for pattern in external if pattern != "*")
    reaches_external = rule.agent is None and bool(external)
    for index, pattern in enumerate(rule.agent or ()):
        hint = _hint(pattern, local)
        if any(matches(name, (pattern,)) for name in local):
            reaches_external |= is_glob(pattern) and bool(external)
        elif _overlap(pattern, named_external) or (external != named_external and not hint):
            reaches_external = True
        else:
            yield (
                ("agent", index),
                f"names the agent {pattern!r}, which is not among {', '.join(local)}.{hint} "
                "If it runs elsewhere, list it in the `agents` of its service, or give it a "
                "`task_queue` under `agents`.",
            )
    ruled = _ruled_by(rule, agents)
    has_unlisted = any(agent.has_unlisted_tools for agent in ruled)
    reaches_external |= has_unlisted or any(agent.servers for agent in ruled)
    tools = [tool for agent in ruled for tool in agent.tools]
    if tools:
        yield from _of_tools(rule, tools, reaches_external, has_unlisted)
    if rule.when:
        yield from _of_names_in(condition(rule.when), ruled)
    covered = [t for t in tools if _covers(rule, t) and t.name != "ask_human"]
    for key, source in rule.sources.items() if covered else ():
        yield from _of_arguments(key, expression(source), covered, reaches_external)
        yield from _of_types(key, expression(source), covered)
        yield from _of_facts(key, expression(source), covered)


def _covers(rule: Rule, tool: ToolInfo) -> bool:
    return any(matches(name, rule.tool) for name in tool.names)


def of_old_names(rule: Rule, agents: Sequence[AgentInfo]) -> Problems:
    """Find a rule that reaches a renamed tool only through an alias."""
    tested = set(condition(rule.when).tree.equated("tool")) if rule.when else set()
    tools = (tool for agent in _ruled_by(rule, agents) for tool in agent.tools)
    for name, alias in sorted({(t.name, a) for t in tools for a in t.aliases if not rule.server}):
        in_scope = matches(alias, rule.tool) and not matches(name, rule.tool)
        if in_scope or (alias in tested and name not in tested):
            yield (
                ("tool" if in_scope else "when",),
                f"reaches {name} only through its alias {alias!r}, so it stops applying when that "
                f"alias is removed. Add {name!r} to the rule first.",
            )


def _of_names_in(when: Expression, agents: Sequence[AgentInfo]) -> Problems:
    """Find a misspelt agent, tool or server in a condition.

    Only a name that is close to a known name is reported, since any other may be served elsewhere.
    """
    known = {
        "agent": [agent.name for agent in agents],
        "tool": [name for agent in agents for tool in agent.tools for name in tool.names],
        "server": [name for agent in agents for name in agent.servers],
    }
    if any(agent.has_unlisted_tools for agent in agents):
        del known["tool"]
    for kind, names in known.items():
        for text in union(when.tree.equated(kind)):
            if text not in names and (hint := did_you_mean(text, names)):
                yield ("when",), f"tests for the {kind} {text!r}, which is not served here.{hint}"


def _stays_here(rule: Rule, agents: Sequence[AgentInfo], external: External) -> bool:
    """Tell whether a rule names its agents, and all of them are served here and nowhere else."""
    local = {agent.name for agent in agents}
    return bool(rule.agent) and all(
        n in local and not matches(n, external) for n in rule.agent or ()
    )


def of_servers(rule: Rule, agents: Sequence[AgentInfo], external: External) -> Problems:
    """Find a name in a rule's `server` that no agent under the rule has.

    The server might be behind a gateway. So the name is reported only if it is close to a known
    name, or if all the rule's agents are served only here.
    """
    ruled = _ruled_by(rule, agents)
    names = sorted({name for agent in ruled for name in agent.servers})
    for index, pattern in enumerate(rule.server or ()):
        if any(matches(name, (pattern,)) for name in names):
            continue
        hint = _hint(pattern, names)
        if hint or (_stays_here(rule, agents, external) and not is_glob(pattern)):
            yield (
                ("server", index),
                f"names the MCP server {pattern!r}, which no agent that it covers has.{hint} "
                "For a server behind a gateway, give the rule the gateway's `agent`.",
            )


def of_mcp_tools(
    rule: Rule, agents: Sequence[AgentInfo], external: External, aliases: Aliases
) -> Problems:
    """Find a tool that none of a rule's MCP servers lists."""
    ruled = _ruled_by(rule, agents)
    servers = {name for agent in ruled for name in agent.servers if matches(name, rule.server)}
    listed = {key: alias for key, alias in aliases.items() if key[0] in servers}
    names = sorted({name for _, name in listed})
    own = [] if rule.server else [n for agent in ruled for t in agent.tools for n in t.names]
    answered = {server for server, _ in listed}
    if rule.server:
        sees_all = answered >= {*servers, *rule.server}
    elif any(agent.has_unlisted_tools for agent in ruled):
        return
    else:
        sees_all = not external or _stays_here(rule, agents, external)
    # Check only if every server has listed its tools. One that did not answer may have any tool.
    for index, pattern in enumerate(rule.tool or () if names and answered == servers else ()):
        # Skip what `of_aliases` and `of_scope` report: a model's alias, or a misspelt function.
        known = (*names, *listed.values(), *own)
        if any(matches(name, (pattern,)) for name in known) or _hint(pattern, own):
            continue
        hint = _hint(pattern, names)
        if hint or (sees_all and not is_glob(pattern)):
            where = f"the MCP server {' or '.join(sorted(servers))}"
            yield ("tool", index), f"names the tool {pattern!r}, which is not on {where}.{hint}"


def _of_facts(key: Place, cel: Expression, tools: Sequence[ToolInfo]) -> Problems:
    lacking = sorted({tool.name for tool in tools if not tool.has_facts})
    copes = any(map(tests_presence, cel.tree.nodes)) or "tool" in cel.variables
    if "facts" in cel.variables and lacking and not (copes and len(lacking) < len(tools)):
        repair = "Give it a lookup with @tool(facts=...), or narrow `tool`."
        yield key, f"reads facts, and there are none for {', '.join(lacking)}. {repair}"


def of_aliases(rule: Rule, aliases: Aliases) -> Problems:
    """Find a rule that uses the model's alias for an MCP tool, and so never matches the tool."""
    for index, pattern in enumerate(rule.tool or ()):
        for (server, name), alias in aliases.items():
            missed = matches(alias, (pattern,)) and not matches(name, rule.tool)
            if missed and matches(server, rule.server):
                yield (
                    ("tool", index),
                    f"does not cover {alias!r}, which is only the model's name for a tool of the "
                    f"MCP server {server}. Rules see {name!r}.",
                )
                break


def _ruled_by(rule: Rule, agents: Sequence[AgentInfo]) -> list[AgentInfo]:
    """List the agents that a rule covers. An ask or deny rule covers their sub-agents too."""
    by_name = {agent.name: agent for agent in agents}
    found = [agent for agent in agents if matches(agent.name, rule.agent)]
    for agent in found if rule.effect != "allow" else ():
        below = (by_name[name] for name in agent.sub_agents if name in by_name)
        found += [each for each in below if each not in found]
    return found


def _overlap(pattern: str, others: tuple[str, ...]) -> bool:
    return matches(pattern, others) or any(matches(other, (pattern,)) for other in others)


def _of_tools(
    rule: Rule, tools: Sequence[ToolInfo], reaches_external: bool, has_unlisted: bool
) -> Problems:
    names = sorted({tool.name for tool in tools})
    known = [name for tool in tools for name in tool.names]
    for index, pattern in enumerate(rule.tool or ()):
        if pattern == "ask_human":
            yield ("tool", index), "names ask_human, but no rule applies to it. See `questions`."
        elif not (has_unlisted or any(matches(name, (pattern,)) for name in known)):
            hint = _hint(pattern, names)
            # A glob that matches nothing yet is a fair precaution, unless it looks like a typo.
            if hint or not (reaches_external or is_glob(pattern)):
                yield (
                    ("tool", index),
                    f"names the tool {pattern!r}, which no agent that it covers has."
                    + (hint or f" The tools are: {', '.join(names)}.")
                    + " For a tool that runs elsewhere, give the rule `server` or `agent`.",
                )


def _hint(pattern: str, names: Sequence[str]) -> str:
    if not is_glob(pattern):
        return did_you_mean(pattern, names)
    stem = pattern.casefold().strip("*")
    for name in names:
        folded = name.casefold()
        part = folded[-len(stem) :] if pattern.startswith("*") else folded[: len(stem)]
        alike = SequenceMatcher(None, stem, part).ratio() >= 0.8
        if alike or matches(folded, (f"*{pattern.casefold()}",)):
            return f" Did you mean it to match {name!r}?"
    return ""


def _of_arguments(
    key: Place, when: Expression, tools: Sequence[ToolInfo], reaches_external: bool
) -> Problems:
    reported: set[tuple[str, ...]] = set()
    for path in sorted(when.arguments, key=len):
        if any(path[: len(parent)] == parent for parent in reported):
            continue
        offered = [(tool.name, keys_at(tool.parameters, path[:-1])) for tool in tools]
        lacking = [(n, keys) for n, keys in offered if keys is not None and path[-1] not in keys]
        guarded = path in when.optional or not when.variables.isdisjoint({"tool", "agent"})
        if not lacking or (guarded and len(lacking) < len(offered)):
            continue
        keys = sorted({name for _, known in lacking for name in known})
        written = ".".join(("args", *path))
        if len(lacking) < len(offered):
            hint = f" Narrow `tool`, or test has({written}) first."
        elif meant := nearest(path[-1], keys):
            hint = f" Did you mean {'.'.join(('args', *path[:-1], meant))}?"
        elif reaches_external and guarded:
            continue
        else:
            hint = f" The arguments are: {', '.join(keys) or 'none'}."
        reported.add(path)
        names = ", ".join(sorted({name for name, _ in lacking}))
        yield key, f"reads {written}, which is not an argument of {names}.{hint}"


def _of_types(key: Place, when: Expression, tools: Sequence[ToolInfo]) -> Problems:
    """Try the condition on made-up arguments of each tool's own types.

    There is one made-up call for each tool, so a branch that it does not reach goes unchecked.
    """
    for tool in tools:
        if arguments := sample(tool.parameters, when.arguments):
            try:
                call = Call(agent="", tool=tool.name, arguments=arguments)
                value = condition(when.source).holds(call) if key == ("when",) else when.value(call)
                if key == ("budget", "sum") and isinstance(value, str | bool):
                    raise ConditionError("it is not a number", ())
            except ConditionError as cause:
                if cause.wrong_types is not None:
                    what = "a condition" if key == ("when",) else f"a `{key[-1]}`"
                    failure = f"has {what} that fails on calls of {tool.name}: {cause}."
                    yield key, failure + cause.arithmetic_hint
                    return


def of_precedence(rule: Rule, rules: Mapping[str, Rule]) -> Problems:
    """Warn of an allow rule that tries to make an exception to a stricter one."""
    for name, other in rules.items() if rule.effect == "allow" else ():
        scopes = [(rule.tool, other.tool), (rule.agent, other.agent), (rule.server, other.server)]
        beats = other.effect == "deny" or (other.effect == "ask" and name not in rule.instead_of)
        if beats and not other.when and all(_within(*pair) for pair in scopes):
            repair = f"Narrow {name!r}, for example with the opposite `when`"
            repair += ", or name it in this rule's `instead_of`." if other.effect == "ask" else "."
            yield (
                ("effect",),
                f"never allows anything: rule {name!r} covers the same calls, and {other.effect} "
                f"beats allow. {repair}",
            )
            return


def of_exception(rule: Rule, rules: Mapping[str, Rule]) -> Problems:
    """Find a name in `instead_of` that is no ask rule, as after that rule was renamed."""
    for index, name in enumerate(rule.instead_of):
        if name != DEFAULT_RULE and (name not in rules or rules[name].effect != "ask"):
            hint = did_you_mean(name, [n for n, other in rules.items() if other.effect == "ask"])
            yield ("instead_of", index), f"never allows anything: {name!r} is no ask rule.{hint}"


def _within(inner: tuple[str, ...] | None, outer: tuple[str, ...] | None) -> bool:
    if outer is None or inner is None:
        return outer is None
    return all(p in outer or "*" in outer or (not is_glob(p) and is_alike(p, outer)) for p in inner)
