"""Verdicts that depend on facts, on approvers by data, and on budgets."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sayso.config import config_from
from sayso.core.calls.budgets import overdrawn, shortfall, to_units
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Call, strictest
from sayso.core.errors import ConfigError
from sayso.core.requests.state import MaskedSubject
from sayso.policy import Policy
from sayso.policy.conditions import Condition, ConditionError, Inputs
from tests.unit.requests.test_machine import seeded

BASE = {
    "people": {
        "ana": {"email": "Ana@example.com"},
        "ben": {"groups": ["finance"]},
        "con": {"groups": ["controllers"]},
    },
    "services": {"shop": {}},
    "channels": {"desk": {"type": "webhook", "url": "https://a.invalid", "can_decide": True}},
    "default": {"effect": "ask", "approvers": ["controllers"]},
}
OWNER = {
    "tool": "pay",
    "effect": "ask",
    "approvers_from": "facts.owner",
    "approvers": ["controllers"],
}
BUDGET = {"sum": "args.amount", "max": 100, "per": "1d", "by": "context.tenant"}
PETTY = {"name": "petty", "tool": "pay", "effect": "allow", "budget": BUDGET}


def assess(*rules, top=None, **call):
    config = config_from({**BASE, "rules": list(rules), **(top or {})})
    call = {"agent": "clerk", "tool": "pay", "arguments": {}, "context": {"tenant": "acme"}} | call
    return config.policy.assess(Call(**call), config.roster)


@pytest.mark.parametrize(
    ("owner", "asked", "note"),
    [
        ("ana", ["ana"], None),
        ("ana@EXAMPLE.com", ["ana"], None),
        (["finance", "ana", "ana"], ["finance", "ana"], None),
        (["ana", "ghost"], ["ana"], "someone unknown"),
        *((odd, ["controllers"], "nobody who is known") for odd in ["ghost", "*", "shop", "desk"]),
        *((none, ["controllers"], "named nobody. So") for none in [None, "", []]),
        *((odd, ["controllers"], "neither a name") for odd in [7, True, {"ana": 1}, ["ana", 7]]),
        (["ana"] * 101, ["controllers"], "more than 100"),
    ],
)
def test_approvers_by_data_fall_to_the_rules_own_and_never_to_anyone(owner, asked, note):
    (terms,) = assess(OWNER, facts={"owner": owner}).terms
    assert list(terms.approvers) == asked
    assert terms.note is None if note is None else note in terms.note


@pytest.mark.parametrize("call", [{"facts": {}}, {"facts_failed": True}])
def test_an_owner_who_cannot_be_looked_up_is_nobody(call):
    assert assess(OWNER, **call).terms[0].approvers == ("controllers",)


def test_an_owner_who_cannot_meet_the_rule_alone_is_joined_by_the_fallback():
    for terms, call in [({"self_approval": False}, {"started_by": "ana"}), ({"quorum": 2}, {})]:
        verdict = assess(OWNER | terms, facts={"owner": "ana"}, **call)
        assert verdict.terms[0].approvers == ("ana", "controllers")


@pytest.mark.parametrize(
    ("effect", "verdict"), [("allow", "ask"), ("ask", "ask"), ("deny", "deny")]
)
@pytest.mark.parametrize("when", ["facts.ok", "!has(facts.blocked)", "size(facts) == 0"])
def test_a_failed_lookup_fails_every_condition_that_reads_facts(when, effect, verdict):
    found = assess({"tool": "pay", "effect": effect, "when": when}, facts_failed=True)
    assert (found.effect, "could not be looked up" in found.errors[0]) == (verdict, True)


def test_the_terms_of_default_serve_every_ask_without_an_ask_rule():
    top = {"default": {"effect": "deny", "approvers": "controllers", "self_approval": False}}
    assert assess(top=top).effect == "deny"
    (terms,) = assess(top=top, requires_approval=True).terms
    assert (terms.name, terms.approvers, terms.self_approval) == (
        "default",
        ("controllers",),
        False,
    )
    assert (
        assess(PETTY, top=top, arguments={"amount": 1}).charges[0].terms.approvers
        == terms.approvers
    )


def test_a_stored_policy_reads_back_as_the_same_version():
    written = {"default": {"effect": "deny"}}
    assert config_from(written).policy.to_document() == written
    whole = config_from({**BASE, "delegation": True, "rules": [PETTY, OWNER]}).policy
    assert Policy.from_document(whole.to_document()).version == whole.version


@pytest.mark.parametrize(
    ("call", "why"),
    [
        ({"arguments": {"amount": -1}}, "negative"),
        ({"arguments": {"amount": float("nan")}}, "NaN"),
        ({"arguments": {"amount": float("inf")}}, "infinite"),
        ({"arguments": {}}, "has no args.amount"),
        *(({"arguments": {"amount": odd}}, "not a number") for odd in ["5", True, None, [1]]),
        ({"arguments": {"amount": 1}, "context": {}}, "has no context.tenant"),
        ({"arguments": {"amount": 1}, "context": {"tenant": None}}, "neither text"),
    ],
)
@pytest.mark.parametrize("when", [{}, {"when": "!has(args.amount) || args.amount != 77"}])
def test_a_call_that_a_budget_cannot_count_asks_whatever_else_would_allow_it(call, why, when):
    other = {"tool": "pay", "effect": "allow"}
    top = {"default": {"effect": "allow", "approvers": "controllers", "decider": "auto_approve"}}
    (terms,) = assess(PETTY | when, other, top=top, **call).terms
    assert (terms.name, terms.approvers, terms.decider) == ("petty", ("controllers",), None)
    assert why in terms.budget or (when and "it compares" in terms.budget)


def test_every_budget_that_covers_a_call_is_charged_also_while_processes_disagree():
    count = {**PETTY, "name": "count", "budget": {"max": 3, "per": "run"}}
    call = {"arguments": {"amount": 2.5}}
    verdict = assess(PETTY, count, **call)
    found = [(c.rule, c.amount, c.by, c.per) for c in verdict.charges]
    assert found == [("count", 1, "", None), ("petty", 2.5, "acme", 86400)]
    looser = assess({**PETTY, "budget": BUDGET | {"max": 900}}, **call)
    unlimited = assess({"tool": "pay", "effect": "allow"}, **call)
    assert sorted(c.max for c in strictest([unlimited, looser, verdict]).charges) == [3, 100, 900]


def test_delegation_holds_only_if_every_process_has_it():
    on, off = (assess(OWNER, top={"delegation": each}) for each in (True, False))
    assert [strictest(v).terms[0].delegation for v in ([on, on], [on, off])] == [True, False]
    assert not assess(OWNER | {"delegation": False}, top={"delegation": True}).terms[0].delegation


def test_sums_are_exact_and_a_spent_budget_names_no_secret():
    assert 10 * to_units(0.1) == to_units(1) and to_units(0.1 * 3) == to_units(0.3)
    assert to_units(1e-12) == 1
    for mode, effect in [("default", "ask"), ("dry_run", "deny")]:
        verdict = assess(PETTY, top={"mode": mode}, arguments={"amount": 60}, read_only=True)
        (charge,) = verdict.charges
        assert shortfall(charge, to_units(40)) is None
        subject = Subject(shown=MaskedSubject(agent="clerk"), verdict=verdict, secrets=("acme",))
        over = overdrawn(subject, [shortfall(charge, to_units(40.01))]).verdict
        assert (over.effect, over.charges) == (effect, ())
        assert "for ********, which had 59.99 left of 100 in any 1d" in over.reason


NUMBERS = [0, 1, 1.0, 1.5, -1, 2**53, 2**53 + 1, 2**70, float("nan")]
values = st.sampled_from(["a", "b", "", None, True, ["a"], {"x": "a"}, "a\0", *NUMBERS])
tests = st.sampled_from(
    [
        *("args.x == 'a'", "args.y in ['a', 'b']", "args.x != 'a'", "args.x.x == 'a'"),
        *("args.y > 0", "args.x >= 1", "args.x < 1.5", "args.y <= -1", "1 < args.y"),
        *("args.x > args.y", "args.x > 'a'", "args.y <= 9007199254740992.0", "args.x + 1 > 1"),
        *("agent == 'a'", "args.?x.orValue('a') == 'a'", "facts.x == 'b'", "'x' in args"),
        *("(args.x == 'a' || args.y == 'b')", "!(args.y == 'a')", "args.x in ['b', 1]"),
    ]
)


@seeded
@given(
    st.lists(tests, min_size=1, max_size=3),
    st.lists(st.dictionaries(st.sampled_from("xy"), values), min_size=20),
)
@example(["args.x == 'a'"], [{}, {"x": "b", "y": 2**70}])
def test_the_short_cut_agrees_with_cel(parts, all_arguments):
    when = Condition(" && ".join(parts))
    for number, arguments in enumerate(all_arguments):
        call = Call(
            agent="ab"[number % 2], tool="t", arguments=arguments, facts_failed=number % 3 == 0
        )
        try:
            is_false = not when.holds(call)
        except ConditionError:
            is_false = False
        assert when.is_surely_false(Inputs(call)) == is_false


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"budget": BUDGET | {"max": -1}}, "budget.max: It must be greater than or equal to 0"),
        ({"budget": BUDGET | {"max": float("nan")}}, "budget.max: It must be a finite number"),
        *(({"budget": BUDGET | {"max": odd}}, "a plain number") for odd in ["5,000", "5k", True]),
        ({"budget": {"max": 1}}, "budget.per: This key is required"),
        ({"budget": BUDGET | {"per": "daily"}}, "or write `run`"),
        ({"budget": BUDGET | {"per": 0}}, "above zero"),
        ({"budget": BUDGET | {"sum": "amount"}}, "An argument is written args.amount"),
        ({"budget": BUDGET | {"sum": "args.amount > 1"}}, "It must give a number"),
        ({"budget": BUDGET | {"by": None}}, "has no value"),
        ({"budget": BUDGET | {"pre": 1}}, "Did you mean 'per'"),
        ({"budget": 5}, "must be a mapping"),
        ({"effect": "ask"}, "Only an allow rule takes this key"),
        ({"approvers_from": "facts.owner"}, "Only an ask rule takes this key"),
        ({"delegation": True}, "Only an ask rule takes this key"),
    ],
)
def test_a_mistake_in_a_budget_is_named(change, complaint):
    with pytest.raises(ConfigError, match=complaint):
        config_from({"rules": [PETTY | change]})


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ({"rules": [{k: v for k, v in PETTY.items() if k != "name"}]}, "needs a `name`"),
        (
            {"rules": [{"tool": "a", "effect": "ask", "approvers_from": "facts.a"}]},
            "needs `approvers`",
        ),
        ({"rules": [OWNER | {"approvers_from": "facts.n > 1"}]}, "must give a name"),
        ({"default": {"approvers": ["contollers"]}}, "Did you mean 'controllers'"),
        ({"default": {"approvers": []}}, "An empty list"),
        ({"default": {"aprovers": ["ana"]}}, "Did you mean 'approvers'"),
        ({"default": "alow"}, "Did you mean 'allow'"),
        ({"delegation": "perhaps"}, "true or false"),
    ],
)
def test_a_mistake_in_approvers_is_named(config, complaint):
    with pytest.raises(ConfigError, match=complaint):
        config_from(BASE | config)


def test_an_unknown_approver_is_named_without_listing_a_whole_company():
    people = "".join(f"  p{n}: {{}}\n" for n in range(300))
    with pytest.raises(ConfigError, match=r"'finance'\. There are: p0, .*, p19 and 281 more\.$"):
        config_from(f"people:\n{people}default: {{approvers: [finance]}}\n")


def test_nothing_of_the_default_passes_a_call_on_which_a_budgets_condition_failed():
    rule, call = PETTY | {"when": "!facts.frozen"}, {"arguments": {"amount": 1}}
    top = {"default": {"approvers": "controllers", "decider": "auto_approve"}}
    (terms,) = assess(rule, top=top, facts_failed=True, **call).terms
    assert (terms.name, terms.decider, terms.needs_people) == ("petty", None, True)
    assert assess(rule, top=top, facts={"frozen": True}, **call).terms[0].decider
    assert assess(rule, top={"default": "deny"}, facts_failed=True, **call).effect == "deny"
