from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.core.calls.verdicts import Call
from sayso.policy import Policy

seeded = settings(derandomize=True, max_examples=100, deadline=None)
STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}
FAILS = "args.absent > 0"
CONDITIONS = ["args.n > 10", "args.n <= 10", "args.n == 5", "true", "false", FAILS]

effects = st.sampled_from(list(STRICTNESS))
modes = st.sampled_from(["default", "auto_approve", "dry_run"])
scopes = st.fixed_dictionaries(
    {"tool": st.sampled_from(["pay", "p*", "*", "read"])},
    optional={
        "agent": st.sampled_from(["a", "b"]),
        "server": st.just("*"),
        "when": st.sampled_from(CONDITIONS),
    },
)
rules = st.builds(lambda scope, effect: scope | {"effect": effect}, scopes, effects)
rule_lists = st.lists(rules, max_size=5, unique_by=lambda rule: tuple(sorted(rule.items())))
calls = st.builds(
    Call,
    agent=st.just("a"),
    tool=st.sampled_from(["pay", "read"]),
    arguments=st.fixed_dictionaries(
        {"n": st.sampled_from([5, 50, 5.0, "5", None, float("nan"), 10**30, "5\0", [5]])}
    ),
    server=st.sampled_from([None, "git"]),
    read_only=st.booleans(),
    requires_approval=st.sampled_from([None, True, False]),
)


def assess(rules, call, default, mode="default"):
    return Policy.from_document({"rules": rules, "default": default, "mode": mode}).assess(call)


@seeded
@given(rule_lists, calls, effects, modes, st.data())
def test_the_order_of_rules_never_matters(rules, call, default, mode, data):
    shuffled = data.draw(st.permutations(rules))
    assert assess(shuffled, call, default, mode) == assess(rules, call, default, mode)


@seeded
@given(rule_lists, calls, effects, modes, st.sampled_from(["true", FAILS]))
def test_a_deny_rule_that_matches_or_fails_wins(rules, call, default, mode, when):
    deny = {"name": "no", "tool": call.tool, "when": when, "effect": "deny"}
    assert assess([*rules, deny], call, default, mode).effect == "deny"


@seeded
@given(rule_lists, rules, calls, effects, modes)
def test_an_error_allows_only_what_both_true_and_false_would(rules, extra, call, default, mode):
    def allowed(when):
        added = extra | {"name": "extra", "tool": "*", "when": when}
        return assess([*rules, added], call, default, mode).effect == "allow"

    assert allowed(FAILS) == (allowed("true") and allowed("false"))


@seeded
@given(rule_lists, scopes, st.sampled_from(["ask", "deny"]), calls, effects)
def test_adding_an_ask_or_deny_rule_never_loosens(rules, scope, effect, call, default):
    before = assess(rules, call, default)
    after = assess([*rules, scope | {"name": "extra", "effect": effect}], call, default)
    if before.effect == "deny" and not before.rules:
        # Under `default: deny`, an ask rule is how a call is let through to people.
        assert after.effect != "allow"
    else:
        assert STRICTNESS[after.effect] >= STRICTNESS[before.effect]
    if after.effect == "ask":
        assert {terms for terms in before.terms if terms.name != "default"} <= set(after.terms)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)
SMALL = Policy.from_document({"rules": [{"when": "args.n <= 10", "effect": "allow"}]})


@seeded
@given(values)
def test_only_a_small_number_passes_a_rule_for_small_numbers(value):
    verdict = SMALL.assess(Call(agent="a", tool="pay", arguments={"n": value}))
    if verdict.effect == "allow":
        assert type(value) in (int, float)
        assert float("-inf") < value <= 10
    else:
        assert verdict.effect == "ask"
