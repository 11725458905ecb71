"""A name that is spelt in another way never lets a call past a stricter rule."""

import pytest

from sayso.core.calls.verdicts import Call
from sayso.policy import Policy

EVERYTHING = {"name": "all", "tool": "*", "effect": "allow"}
SPELLINGS = [
    *("send_file", "SEND_FILE", "\uff33end_\ufb01le", "Send_File.", ".Send_File", "Send._File"),
    *("Send_File\u3002", " Send_File\n", "Send_\u00a0File"),
    *("Se\u200bnd_File\ufe0f", "Send_F\u0131le"),
]


def assess(*rules, default="ask", mode="default", **names):
    policy = Policy.from_document({"rules": list(rules), "default": default, "mode": mode})
    return policy.assess(Call(**{"agent": "a", "tool": "t", "arguments": {"n": 5}} | names))


@pytest.mark.parametrize("effect", ["ask", "deny"])
@pytest.mark.parametrize("key", ["tool", "agent", "server"])
def test_a_stricter_rule_covers_every_spelling(key, effect):
    scopes = [{key: name} for name in ("Send_File", "Send_*", "*_File", "Send_File.")]
    tests = [" == 'Send_File'", " in ['x', 'Send_File']", ".startsWith('Send_')"]
    tests.append(".endsWith('_File')")
    for scope in [*scopes, *({"when": key + test} for test in tests)]:
        rules = EVERYTHING, scope | {"effect": effect}
        assert [n for n in SPELLINGS if assess(*rules, **{key: n}).effect != effect] == [], scope
        assert assess(*rules, **{key: "sendfiles"}).effect == "allow"


@pytest.mark.parametrize(
    "when",
    [
        "['Send', 'Post'].exists(verb, tool.startsWith(verb))",
        "agent + '/' + tool == 'a/Send_File'",
        "tool.split('_')[0] == 'Send'",
        "{'Send_File': 1}[?tool].orValue(9) < args.n",
        "tool.lowerAscii() == 'send_file'",
    ],
)
def test_a_condition_that_reads_a_name_indirectly_covers_its_spellings_too(when):
    rules = EVERYTHING, {"when": when, "effect": "deny"}
    assert [n for n in SPELLINGS[:5] if assess(*rules, tool=n).effect != "deny"] == []
    assert assess(*rules, tool="read_file").effect == "allow"


def test_a_rule_for_an_agent_covers_its_sub_agents_under_any_spelling():
    assert assess(EVERYTHING, {"agent": "Boss", "effect": "deny"}, above=("boss",)).effect == "deny"


def test_an_allow_rule_is_exact():
    for scope in ({"tool": "Send_File"}, {"when": "tool == 'Send_File'"}):
        assert {assess(scope | {"effect": "allow"}, tool=n).effect for n in SPELLINGS} == {"ask"}


def test_other_names_are_left_alone():
    rules = EVERYTHING, {"tool": ["db.*", "*.drop"], "effect": "deny"}
    effects = [assess(*rules, tool=name).effect for name in ("dbt_run", "airdrop", "DB.run")]
    assert effects == ["allow", "allow", "deny"]
    rest = {"when": "!(tool in ['Read', 'read'] || tool.startsWith('Get'))", "effect": "deny"}
    assert {assess(EVERYTHING, rest, tool=n).effect for n in ("Read", "GetUser")} == {"allow"}


def test_a_budget_counts_another_spelling_and_does_not_allow_it():
    budget = {"sum": "args.n", "max": 9, "per": "1d"}
    petty = {"name": "petty", "tool": "Pay", "effect": "allow", "budget": budget}
    assert [charge.rule for charge in assess(EVERYTHING, petty, tool="pay").charges] == ["petty"]
    assert assess(petty, tool="pay").effect == "ask"


def test_an_ask_rule_for_another_spelling_never_loosens_the_default():
    rule = {"name": "r", "tool": "Pay", "effect": "ask", "approvers": "ana", "decider": "bot"}
    for mode in ("default", "auto_approve"):
        assert assess(rule, tool="pay", default="deny", mode=mode).effect == "deny"
    verdict = assess(rule, tool="pay", default={"approvers": "cy"})
    assert [(t.approvers, t.decider) for t in verdict.terms] == [(("ana",), None), (("cy",), None)]
    assert assess(rule, tool="pay").rules == ("r",)
