import json

import pytest

from sayso.config import config_from
from sayso.core.calls.verdicts import Call, Escalation
from sayso.core.errors import ConfigError
from sayso.policy import Policy
from sayso.policy.conditions import Condition

PEOPLE = {"ana": {"groups": ["support"]}, "ben": {"groups": ["finance"]}}
ALLOW = {"name": "free", "tool": "refund", "effect": "allow"}
ASK = {"name": "gate", "tool": "refund", "effect": "ask"}
DENY = {"name": "never", "tool": "refund", "effect": "deny"}


def policy(*rules, **settings):
    return config_from({"people": PEOPLE, "rules": list(rules), **settings}).policy


def call(tool="refund", arguments=None, agent="support", **more):
    return Call(agent=agent, tool=tool, arguments=arguments or {}, **more)


@pytest.mark.parametrize(
    ("options", "default", "effect"),
    [
        ({}, "ask", "ask"),
        ({}, "allow", "allow"),
        ({}, "deny", "deny"),
        ({"read_only": True}, "deny", "allow"),
        ({"requires_approval": False}, "deny", "allow"),
        ({"requires_approval": True}, "allow", "ask"),
        ({"requires_approval": True, "read_only": True}, "allow", "ask"),
    ],
)
def test_with_no_rule_the_tool_decides_and_then_the_default(options, default, effect):
    assert policy(default=default).assess(call(**options)).effect == effect


def test_an_ask_with_no_rule_is_for_any_one_person():
    (terms,) = policy().assess(call()).terms
    assert (terms.name, terms.approvers, terms.quorum, terms.timeout) == ("default", None, 1, 86400)
    assert terms.fingerprint == policy(DENY, timeout="1h").terms_of("default").fingerprint != ""


def test_a_rule_outranks_the_tools_own_options():
    assert policy(ASK).assess(call(read_only=True)).effect == "ask"
    assert policy(DENY).assess(call(requires_approval=False)).effect == "deny"


@pytest.mark.parametrize(
    ("scope", "effect"),
    [
        ({"tool": "refund"}, "allow"),
        ({"tool": ["other", "refund"]}, "allow"),
        ({"tool": "ref*"}, "ask"),
        ({"tool": ["other", "*"]}, "ask"),
        ({"agent": "support"}, "ask"),
    ],
)
def test_only_an_allow_rule_that_names_the_tool_lifts_requires_approval(scope, effect):
    rules = policy({"effect": "allow", **scope})
    assert rules.assess(call(requires_approval=True)).effect == effect
    assert rules.assess(call()).effect == "allow"


@pytest.mark.parametrize(
    ("scope", "made", "matched"),
    [
        ({"tool": "drop_*"}, call("drop_table"), True),
        ({"tool": "drop_*"}, call("drop_\ntable"), True),
        ({"tool": "drop_*"}, call("Drop_table"), True),
        ({"agent": ["sales", "sup*"]}, call(), True),
        ({"agent": "sales"}, call(), False),
        ({"server": "*"}, call(server="git"), True),
        ({"server": "*"}, call(), False),
        ({"server": "git"}, call(server="files"), False),
        ({"tool": "refund"}, call(server="git"), True),
    ],
)
def test_tool_agent_and_server_narrow_a_rule(scope, made, matched):
    assert (policy({"effect": "deny", **scope}).assess(made).effect == "deny") is matched


def test_every_matching_ask_rule_gives_its_terms():
    large = {
        **ASK,
        "name": "large",
        "approvers": "finance",
        "quorum": 2,
        "self_approval": False,
        "timeout": "3d",
        "on_timeout": "stop",
        "remind_every": "1d",
        "escalate": [{"after": "2d", "approvers": ["ana"]}, {"after": 60, "approvers": ["ben"]}],
    }
    verdict = policy(ALLOW, large, ASK).assess(call())
    assert verdict.rules == ("gate", "large")
    terms = verdict.terms[1]
    assert (terms.approvers, terms.quorum, terms.self_approval) == (("finance",), 2, False)
    assert (terms.timeout, terms.on_timeout, terms.remind_every) == (259_200, "stop", 86_400)
    assert terms.escalate == (
        Escalation(after=60, approvers=("ben",)),
        Escalation(after=172_800, approvers=("ana",)),
    )


def test_the_timeout_is_the_rules_else_the_callers_else_the_policys():
    rules = policy(ASK, {**ASK, "name": "own", "timeout": 10}, timeout=1000)
    assert [t.timeout for t in rules.assess(call()).terms] == [1000, 10]
    assert [t.timeout for t in rules.assess(call(default_timeout=300)).terms] == [300, 10]
    assert rules.assess(call("other", default_timeout=300)).terms[0].timeout == 300


def test_questions_have_their_own_terms():
    assert policy(timeout=50).question_terms().timeout == 50
    assert policy(timeout=50).question_terms(300).timeout == 300
    terms = policy(mode="yolo", questions={"approvers": "ana", "timeout": 9}).question_terms(300)
    assert (terms.name, terms.approvers, terms.timeout) == ("questions", ("ana",), 9)


def test_top_level_notify_reaches_every_request():
    rules = Policy.from_document({"notify": ["ops"], "rules": [{**ASK, "notify": ["mail", "ops"]}]})
    assert rules.assess(call()).terms[0].notify == ("mail", "ops")
    assert rules.assess(call("other")).terms[0].notify == ("ops",)
    assert rules.question_terms().notify == ("ops",)


def test_a_denial_gives_the_rules_reason():
    assert policy({**DENY, "reason": "Not here"}).assess(call()).reason == "Not here"
    assert policy(DENY).assess(call()).reason == "Denied by rule 'never'."


@pytest.mark.parametrize(("rule", "effect"), [(ALLOW, "ask"), (ASK, "ask"), (DENY, "deny")])
@pytest.mark.parametrize("amount", [float("nan"), float("inf"), "500", None, 10**30])
def test_a_condition_that_fails_never_allows_and_is_shown(rule, effect, amount):
    rules = policy({**rule, "when": "args.amount > 100"})
    verdict = rules.assess(call(arguments={"amount": amount}))
    assert verdict.effect == effect
    assert f"rule {rule['name']!r} could not be evaluated" in verdict.errors[0]


def test_a_rule_that_asks_because_it_failed_goes_to_people_and_not_its_decider():
    rules = policy({**ASK, "when": "args.amount <= 20", "decider": "auto_approve"})
    assert rules.assess(call(arguments={"amount": 5})).terms[0].decider == "auto_approve"
    (terms,) = rules.assess(call(arguments={"amount": "9999"})).terms
    assert terms.decider is None
    assert "wrong type" in terms.error


@pytest.mark.parametrize(
    ("arguments", "effect"),
    [
        ({"path": "docs/a"}, "allow"),
        ({"path": "docs/../vault/k"}, "deny"),
        ({"path": "/srv/app/vault/k"}, "deny"),
        ({"paths": ["docs/a", "docs/b"]}, "allow"),
        ({"paths": ["docs/a", "vault/k"]}, "deny"),
    ],
)
def test_a_denied_folder_cannot_be_reached_by_a_detour_or_in_a_list(arguments, effect):
    when = "args.?paths.orValue([]).exists(p, p.under('vault'))"
    when += " || has(args.path) && args.path.under('vault')"
    assert policy(ALLOW, {**DENY, "when": when}).assess(call(arguments=arguments)).effect == effect


def test_an_address_cut_short_by_a_nul_is_not_allowed():
    rules = policy({**ALLOW, "when": "args.to.endsWith('@corp.example')"})
    assert rules.assess(call(arguments={"to": "a@corp.example"})).effect == "allow"
    assert rules.assess(call(arguments={"to": "a@corp.example\0@else.example"})).effect == "ask"


@pytest.mark.parametrize("tool", ["Close_Ticket", "desk__close_ticket"])
def test_a_call_that_a_misspelt_rule_misses_still_asks(tool):
    assert policy({**ASK, "tool": "close_ticket"}).assess(call(tool)).effect == "ask"


@pytest.mark.parametrize(
    ("mode", "effects"),
    [
        ("default", ["allow", "allow", "ask", "ask", "deny"]),
        ("auto_approve", ["allow", "allow", "allow", "allow", "deny"]),
        ("dry_run", ["allow", "deny", "deny", "deny", "deny"]),
        ("yolo", ["allow"] * 5),
    ],
)
def test_modes_change_the_verdict_and_are_recorded(mode, effects):
    rules = policy(ALLOW, {**ASK, "tool": "peek"}, {**DENY, "tool": "drop"}, mode=mode)
    reads = [call("look", read_only=True), call("peek", read_only=True)]
    verdicts = [rules.assess(c) for c in (reads[0], call(), reads[1], call("new"), call("drop"))]
    assert [verdict.effect for verdict in verdicts] == effects
    assert {(v.mode, v.policy_version) for v in verdicts} == {(mode, rules.version)}
    assert all(bool(v.terms) == (v.effect == "ask") for v in verdicts)


def test_auto_approve_does_not_let_a_failed_condition_past_a_default_deny():
    rules = policy({**ASK, "when": "args.amount < 9"}, mode="auto_approve", default="deny")
    effects = [rules.assess(call(arguments={"amount": n})).effect for n in (1, 100, "100")]
    assert effects == ["allow", "deny", "ask"]


def test_a_call_that_cannot_be_assessed_is_denied(monkeypatch):
    rules = policy({**ALLOW, "when": "true"})
    monkeypatch.setattr(Condition, "holds", lambda *_: {}["hunter2"])
    verdict = rules.assess(call())
    assert verdict.effect == "deny"
    assert "hunter2" not in verdict.model_dump_json()


@pytest.mark.parametrize(
    "change",
    [
        {"mode": "dry_run"},
        {"default": "deny"},
        {"timeout": 5},
        {"questions": {"approvers": ["ana"]}},
        {"rules": [{**ASK, "quorum": 2}]},
    ],
)
def test_the_version_changes_with_whatever_affects_a_verdict(change):
    assert policy(ASK, **change).version != policy(ASK).version


def test_a_fingerprint_follows_its_own_rule_and_not_the_spelling():
    def fingerprint(*rules):
        return policy(*rules).terms_of("gate").fingerprint

    before = fingerprint({**ASK, "timeout": "1h"})
    assert fingerprint(DENY, {**ASK, "timeout": 3600, "tool": ["refund"], "quorum": 1}) == before
    assert fingerprint({**ASK, "timeout": "1h", "approvers": ["ana"]}) != before
    assert policy(DENY).terms_of("never") is None


def test_a_policy_survives_the_ledger():
    unnamed = {"tool": "refund", "effect": "ask", "escalate": {"after": 5, "approvers": "ben"}}
    rules = policy(ALLOW, unnamed, mode="dry_run", questions={"timeout": 5})
    again = Policy.from_document(json.loads(json.dumps(rules.to_document())))
    assert (again.version, again.rules) == (rules.version, rules.rules)


def test_a_stored_policy_with_a_key_from_another_release_is_refused():
    with pytest.raises(ConfigError, match="unless"):
        Policy.from_document({"rules": [{**ALLOW, "unless": "args.amount > 1"}]})
