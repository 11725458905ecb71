"""Rules on renamed tools, and the config's `agents`."""

import pytest

from sayso import Agent, tool
from sayso.agents.agent import described
from sayso.config import config_from
from sayso.config.teams import Team, team_of
from sayso.core.calls.verdicts import Call
from sayso.core.errors import ConfigError
from sayso.policy.aliases import ToolNames, assess_as


@tool(aliases=["refund"])
def pay_back(amount: int): ...


def refund(amount: int): ...


SUPPORT = Agent("support", "test", tools=[pay_back])
BILLING, HELPER = Agent("billing", "test", tools=[refund]), Agent("helper", "test")
OWN = {"billing": {"task_queue": "billing"}}


def rule(effect, tool, **more):
    return {"name": f"{effect} {tool}", "tool": tool, "effect": effect, **more}


@pytest.mark.parametrize("name", ["refund", "pay_back"])
@pytest.mark.parametrize(
    ("keys", "effect", "rules"),
    [
        ({"rules": [rule("allow", "refund")], "default": "deny"}, "allow", {"allow refund"}),
        ({"rules": [rule("ask", "refund")], "default": "allow"}, "ask", {"ask refund"}),
        ({"rules": [rule("allow", "refund"), rule("deny", "pay_*")]}, "deny", {"deny pay_*"}),
        (
            {"rules": [rule("ask", "refund"), rule("ask", "pay_back")]},
            "ask",
            {"ask refund", "ask pay_back"},
        ),
        ({"rules": [rule("deny", "*", when="tool == 'refund'")]}, "deny", {"deny *"}),
        ({"rules": [rule("ask", "refund")], "mode": "dry_run"}, "deny", set()),
    ],
)
def test_the_rules_for_every_name_apply(name, keys, effect, rules):
    config, call = config_from(keys), Call(agent="support", tool=name, arguments={}, read_only=True)
    verdict = assess_as(
        config.policy, call, ToolNames(described([SUPPORT])).of(call), config.roster
    )
    assert (verdict.effect, set(verdict.rules)) == (effect, rules)


def test_an_old_name_that_another_version_gives_to_another_tool_is_no_alias():
    later = Agent("support", "test", tools=[refund, pay_back.function])
    names = ToolNames([*described([SUPPORT]), *described([later])])
    assert names.of(Call(agent="support", tool="refund", arguments={})) == ("refund",)


def test_a_rule_on_an_alias_is_checked_and_noted():
    agents = described([SUPPORT])
    config = config_from({"rules": [rule("deny", "refund", when="args.amout > 1")]})
    ((problem,), (note,)) = config.problems(agents), config.notes(agents)
    assert "Did you mean args.amount?" in problem
    assert "only through its alias 'refund'" in note and "Add 'pay_back'" in note
    assert not config_from({"rules": [rule("deny", ["refund", "pay_back"], name="r")]}).notes(
        agents
    )


def test_a_tool_that_is_not_listed_is_no_mistake_if_the_agent_finds_more():
    config = config_from({"rules": [rule("deny", "refunds", when="tool != 'refnd'")]})
    (agent,) = described([BILLING])
    assert config.problems([agent])
    assert not config.problems([agent.but(has_unlisted_tools=True)])


@pytest.mark.parametrize("agent", [SUPPORT, BILLING])
def test_one_teams_file_does_not_make_mistakes_of_other_teams_rules(agent):
    rules = [rule("deny", "wire", agent="billing"), rule("deny", "mail", agent="support")]
    rules = [each for each in rules if each["agent"] != agent.name] + [rule("ask", "archive")]
    assert config_from({"rules": rules}).problems(described([agent]))
    assert not config_from({"rules": rules, "agents": OWN}).problems(described([agent]))


def test_a_misspelt_agent_gets_a_warning():
    config = config_from({"agents": {"biling": {"task_queue": "billing"}}})
    assert "Did you mean 'billing'?" in config.warnings(described([BILLING]))[0]


@pytest.mark.parametrize(
    ("agents", "fault"),
    [
        ({"billing": None}, "task_queue"),
        ({"billing": {"queue": "b"}}, "queue"),
        ({"bill*": {"task_queue": "b"}}, "exact name"),
        ({"billing": {"task_queue": "a b"}}, "letters"),
        ({"billing": {"task_queue": "sayso-model"}}, "a part of the queue 'sayso'"),
    ],
)
def test_a_bad_entry_is_refused(agents, fault):
    with pytest.raises(ConfigError, match=fault):
        config_from({"agents": agents})


def test_a_worker_finds_its_task_queue_and_leaves_other_teams_sub_agents():
    billing = Agent("billing", "test", tools=[HELPER])
    lead, queues = Agent("lead", "test", tools=[billing]), {"billing": "b"}
    assert team_of(described([billing, HELPER]), queues, "sayso") == Team("b")
    assert team_of(described([lead, billing]), queues, "sayso") == Team(
        None, frozenset({"billing", "helper"})
    )
    assert team_of([], queues, "sayso") == Team()


@pytest.mark.parametrize(
    ("agents", "queues", "default", "fault"),
    [
        ([BILLING, SUPPORT], {"billing": "b"}, "sayso", "billing on 'b' and support on 'sayso'"),
        ([BILLING], {"billing": "b", "dunning": "b"}, "sayso", "puts dunning on the task queue"),
        ([BILLING], {"billing": "b"}, "b", "do not set the variable"),
    ],
)
def test_a_worker_that_would_get_other_agents_work_is_refused(agents, queues, default, fault):
    with pytest.raises(ConfigError, match=fault):
        team_of(described(agents), queues, default)
