"""What works as written, and is probably looser than was meant."""

import pytest
from pydantic import PositiveInt

from sayso import Agent, MCPServer, tool
from sayso.agents.agent import described
from sayso.config import config_from

PEOPLE = {"ana": {"groups": ["sales"]}, "ben": {"groups": ["ops"]}}


def ask(when=None, **more):
    return {"tool": "pay", "effect": "ask", "approvers": ["sales"], **more} | (
        {"when": when} if when else {}
    )


def allow(when, **more):
    return {"tool": "pay", "effect": "allow", "when": when, **more}


def warnings(*rules, agents=(), **top):
    return config_from({"people": PEOPLE, "rules": list(rules), **top}).warnings(described(agents))


CENTRES = [ask("args.centre == 'sales'"), ask("args.centre in ['ops', 'it']", approvers="ops")]
BUDGETED = allow("args.n <= 5", name="petty", budget={"max": 9, "per": "1d"})


@pytest.mark.parametrize(
    ("rules", "gap"),
    [
        (CENTRES, 'where args.centre is "something else"'),
        ([allow("args.n < 5"), ask("args.n > 5")], "where args.n is 5."),
        ([allow("args.n <= 5"), ask("args.n >= 6")], "where args.n is 5.5"),
        ([ask("facts.new"), allow("!facts.new && context.vip")], "context.vip is false"),
        ([ask("has(args.to) && args.to != ''")], "any person can approve"),
        ([ask("args.all(key, key != 'x') && size(args.items) > 2")], "meets no rule's condition"),
        ([BUDGETED, ask("args.n > 5")], "once the budget of rule 'petty' has run out"),
        ([ask("args.n > 5"), {"name": "rest", "tool": "p*", "effect": "ask"}], "Give rule 'rest'"),
    ],
)
def test_a_gap_is_reported_once_with_a_call_that_falls_into_it(rules, gap):
    (found,) = warnings(*rules)
    assert "names who approves pay" in found and gap in found


@pytest.mark.parametrize(
    ("rules", "top"),
    [
        (CENTRES, {"default": {"approvers": "ops"}}),
        (CENTRES, {"default": "deny"}),
        ([*CENTRES, ask()], {}),
        ([allow("args.n <= 5"), ask("args.n > 5 && args.n <= 9"), ask("args.n > 9")], {}),
        ([ask("args.c == 'a'"), allow("args.c != 'a'")], {}),
        ([BUDGETED, ask("args.n > 5")], {"default": {"effect": "deny", "approvers": "ops"}}),
        ([{"tool": "pay", "effect": "ask", "when": "args.n > 5"}], {}),
    ],
)
def test_a_policy_without_a_gap_gets_no_warning(rules, top):
    assert warnings(*rules, **top) == []


def test_another_agent_with_the_same_tool_is_a_gap_and_a_tool_without_facts_a_problem():
    @tool
    def pay(n: int) -> str: ...

    agents = [Agent(name, "test", tools=[pay]) for name in ("clerk", "intern")]
    (found,) = warnings(ask(agent="clerk"), agents=agents)
    assert "one by intern" in found
    budget = {"sum": "args.m", "max": 1, "per": "1d"}
    rules = [
        ask("args.n > 1", approvers_from="facts.owner"),
        allow("true", name="a", budget=budget),
    ]
    facts, argument = config_from({"people": PEOPLE, "rules": rules}).problems(described(agents))
    assert "approvers_from" in facts and "there are none for pay" in facts
    assert "budget.sum" in argument and "args.m, which is not an argument" in argument


def test_approvers_that_the_model_chooses_are_reported():
    (found,) = warnings(ask(approvers_from="args.manager"))
    assert "the model chooses who approves" in found


def test_a_default_of_deny_does_not_hide_that_a_spent_budget_asks_anyone():
    (found,) = warnings(BUDGETED, default="deny")
    assert "'petty' asks any person once its budget has run out" in found


@pytest.mark.parametrize(
    ("when", "warned"),
    [
        ("args.command.startsWith('git log')", True),
        ("args.n < 3 && ['ls', 'cat'].exists(p, args.command.startsWith(p))", True),
        ("args.command.onlyReads() || args.cmd.trim().contains('ls')", True),
        ("args.command.matches('^git log')", True),
        ("args.command.matches('^ls$|cat')", True),
        ("args.command.matches('^git log.*$')", True),
        ("args.command.matches('(?m)^ls$')", True),
        ("args.sql.matches('(?i)^select')", True),
        ("args.query.lowerAscii().startsWith('select')", True),
        ("args.command.matches('^git (status|log -[0-9]+)$')", False),
        ("args.command.onlyReads() && args.command.startsWith('git')", False),
        ("args.command == 'ls' && !args.command.contains('x')", False),
        ("args.query.startsWith('shoes') || args.order.startsWith('A')", False),
    ],
)
def test_an_allow_rule_that_takes_a_command_for_plain_text(when, warned):
    found = warnings(allow(when))
    assert ["can pass too" in text for text in found] == [True] * warned
    assert warnings(allow(when, effect="deny")) == []


def test_a_budget_that_the_model_can_renew_is_reported():
    def by(source):
        return warnings(BUDGETED | {"budget": {"max": 9, "per": "1d", "by": source}})

    (found,) = by("context.tenant + args.to")
    assert "budget.by" in found and "a fresh budget with each new value" in found
    assert by("context.tenant") == []


@pytest.mark.parametrize(
    ("rule", "found"),
    [
        ({"server": "gti"}, "Did you mean 'git'?"),
        ({"server": "files", "agent": "dev"}, "the MCP server 'files', which no agent"),
        ({"server": "git", "tool": "git_rest"}, "Did you mean 'git_reset'?"),
        ({"server": "git", "tool": "purge"}, "'purge', which is not on the MCP server git"),
        ({"server": "*", "tool": "git_rest"}, "Did you mean 'git_reset'?"),
        ({"tool": "git_rest"}, "Did you mean 'git_reset'?"),
        ({"tool": "purge", "agent": "dev"}, "'purge', which is not on"),
        ({"tool": "purge"}, None),
        ({"server": "*", "tool": "purge"}, None),
        ({"server": "git", "tool": ["git_reset", "drop_*"]}, None),
        ({"server": "files", "tool": "git_rest"}, None),
        ({"server": "github", "agent": "desktop", "tool": "git_rest"}, None),
    ],
)
def test_a_misspelt_mcp_server_or_tool_is_reported_and_a_gateways_is_not(rule, found):
    agents = described([Agent("dev", "test", tools=[MCPServer("git", ["git"])])])
    services = {"gateway": {"agents": ["desktop"]}}
    rules = [rule | {"effect": "deny"}]
    config = config_from({"people": PEOPLE, "services": services, "rules": rules})
    aliases = {("git", name): name for name in ("git_log", "git_reset")}
    texts = config.warnings(agents) + config.mcp_warnings(agents, aliases)
    assert [found in text for text in texts] == [True] * bool(found)
    assert config.problems(agents) == [] and config.mcp_warnings(agents, {}) == []


@pytest.mark.parametrize(
    ("rules", "noted"),
    [
        ([allow("args.n <= 5")], True),
        ([allow("args.to == 'a' && !(args.n > 5.0)"), ask("args.n > 5")], True),
        ([allow("args.n < facts.limit")], True),
        ([allow("args.n > 0 && args.n <= 5")], False),
        ([allow("args.n <= 5"), ask("args.n < 0")], False),
        ([allow("args.n <= 5", name="a", budget={"sum": "args.n", "max": 9, "per": "1d"})], False),
        ([allow("args.count <= 5")], False),
    ],
)
def test_an_allow_rule_that_lets_any_negative_amount_through_is_noted(rules, noted):
    @tool
    def pay(n: float, to: str, count: PositiveInt) -> str: ...

    agents = described([Agent(name, "test", tools=[pay]) for name in ("clerk", "intern")])
    notes = config_from({"people": PEOPLE, "rules": rules}).notes(agents)
    assert ["Add `args.n >= 0`" in note for note in notes] == [True] * noted


def test_a_rule_for_end_users_is_reported_until_a_service_may_name_them():
    (found,) = warnings(rule := ask(approvers=["end_user"]), services={"shop": {}})
    assert "Give a service `end_users: true`" in found
    assert warnings(rule, services={"shop": {"end_users": True}}) == []
