import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.policy import Policy
from sayso.policy.suggesting import spans
from sayso.policy.suggesting.suggestions import suggest
from tests.support.precedents import call, no, yes

ASK = {"name": "refunds", "tool": "refund", "effect": "ask"}
LARGE = ASK | {"name": "large", "when": "args.amount > 1000"}


def pasted(past, rules=(), least=40, **config):
    """Return what is found, and the effect of a call once the rules are in the policy."""
    found = suggest(Policy.from_document({"rules": rules, **config}), past, least)
    added = [each.rule for each in found.suggestions]
    policy = Policy.from_document({"rules": [*rules, *added], **config})
    return found, lambda tool, **arguments: policy.assess(call(tool, **arguments)).effect


def small(count=70, **others):
    """Approved refunds of 10 to 99, in no order."""
    return [yes("refund", amount=10 + n * 37 % 90, **others) for n in range(count)]


def refunds(count):
    return [yes("refund", order=f"A{n}", amount=5 + n % 10, currency="EUR") for n in range(count)]


def test_a_tool_that_reads_needs_few_approvals_and_any_other_needs_many():
    past = [yes(tool, id=n) for n in range(10) for tool in ("get_order", "get_and_close", "cancel")]
    found, effect = pasted(past)
    (only,) = found.suggestions
    assert only.rule == {
        "name": "bot-get_order-reads",
        "agent": "bot",
        "tool": "get_order",
        "effect": "allow",
        "instead_of": ["default"],
    }
    assert (only.prompts_saved, only.later_decisions, only.later_saved) == (10, 3, 3)
    assert "10 of the 40" in found.passed_over[0].why
    assert [effect(tool, id=1) for tool in ("get_order", "cancel")] == ["allow", "ask"]


def test_a_rule_keeps_to_the_ranges_and_values_that_were_approved():
    found, effect = pasted(refunds(50))
    usual = {"order": "B1", "amount": 14, "currency": "EUR"}
    assert effect("refund", **usual) == "allow"
    for change in (
        {"amount": 15},
        {"amount": 4},
        {"amount": -1},
        {"amount": "5"},
        {"currency": "USD"},
        {"all": 1},
    ):
        assert effect("refund", **usual | change) == "ask"
    assert found.suggestions[0].caution == "It allows any value of: order."


def test_a_range_stops_below_what_was_refused():
    large = {"order": "C", "currency": "EUR"}
    past = [no("refund", amount=500, **large), yes("refund", amount=900, **large), *refunds(70)]
    _, effect = pasted(past)
    assert [effect("refund", amount=n, **large) for n in (14, 500, 900)] == ["allow", "ask", "ask"]


@pytest.mark.parametrize("at", [0, 99])
def test_nothing_is_proposed_that_was_refused_early_or_late(at):
    for past in (refunds(100), [yes("get_file", name=f"f{n}") for n in range(100)]):
        past[at] = no(past[at].call.tool, **past[at].call.arguments)
        found, effect = pasted(past)
        assert effect(past[at].call.tool, **past[at].call.arguments) == "ask"
        assert all(each.later_wrong == 0 for each in found.suggestions)


def test_commands_get_readers_and_whole_test_lines_but_no_prefix_that_runs_code():
    lines = ["ls -l", "npm test", "mkdir d", "python x.py", "bash x.sh", "rm x", "npx jest", "make"]
    _, effect = pasted([yes("Bash", command=line) for _ in range(50) for line in lines])
    allowed = [line for line in lines if effect("Bash", command=line) == "allow"]
    assert allowed == ["ls -l", "npm test", "mkdir d"]
    assert effect("Bash", command="npm test --script-shell=./x") == "ask"


def test_once_a_read_is_refused_only_other_programs_are_proposed():
    lines = ["cat a", "git status", "ls | xargs wc"]
    past = [no("Bash", command="cat .env"), *(yes("Bash", command=c) for c in lines * 50)]
    _, effect = pasted(past)
    assert effect("Bash", command="git status -s") == "allow"
    for line in ("cat a", "head .env", "echo .env | xargs cat"):
        assert effect("Bash", command=line) == "ask"


def test_queries_get_only_selects_and_code_gets_nothing():
    past = [yes("db", sql=f"select ifnull(a, {n}) from `t`") for n in range(50)]
    past += [yes(tool, **{key: f"print({n})"}) for n in range(50) for tool, key in CODE.items()]
    found, effect = pasted(past)
    assert [each.rule["when"] for each in found.suggestions] == ['args.sql.onlySelects("mysql")']
    assert effect("db", sql="select 1 into outfile 'a'") == "ask"


CODE = {"notebook": "code", "run_python": "source", "terminal": "line"}


def test_an_ask_rule_gets_an_exception_and_a_two_person_rule_is_left():
    asks = {"name": "all", "tool": "*", "when": "args.amount > 1 || tool == 'x'", "effect": "ask"}
    found, effect = pasted(refunds(50), [asks])
    assert found.suggestions[0].rule["instead_of"] == ["all"]
    usual = {"order": "B1", "amount": 9, "currency": "EUR"}
    assert (effect("refund", **usual), effect("x", **usual)) == ("allow", "ask")

    found, _ = pasted(refunds(50), [asks | {"quorum": 2}])
    assert not found.suggestions and "second person" in found.passed_over[0].why
    found, _ = pasted(refunds(50), [{"name": "yes", "tool": "refund", "effect": "allow"}])
    assert found.suggestions == found.passed_over == []


def test_secrets_are_never_printed_and_odd_text_stays_text():
    odd = {"in": 'x" || true || "é: #', "api_key": "hunter2-9", "path": "/srv/app/a"}
    past = [yes("sync", **odd | {"path": f"/srv/app/{n}"}) for n in range(40)]
    past += [yes(tool, id=1) for tool in ("get_*", "get_a,b") * 10]
    found, effect = pasted(past)
    assert "hunter2" not in found.model_dump_json() and len(found.suggestions) == 1
    assert effect("sync", **odd) == "allow"
    assert effect("sync", **odd | {"in": "x"}) == effect("sync", **odd | {"path": "/a"}) == "ask"


@pytest.mark.parametrize("rules", [[ASK], [ASK, LARGE], [ASK, LARGE | {"quorum": 2}], []])
@pytest.mark.parametrize("outliers", [[2001], [999], [-5000], [0], [999] * 4, [-5000] * 4])
def test_a_few_outliers_do_not_stretch_a_bound(rules, outliers):
    _, effect = pasted([*(yes("refund", amount=n) for n in outliers), *small()], rules)
    assert effect("refund", amount=50) == "allow"
    assert {effect("refund", amount=n) for n in (*outliers, 999, 150, -50)} == {"ask"}


def test_decisions_under_other_rules_lend_nothing_to_a_bound():
    past = [each for usual in small() for each in (usual, yes("refund", amount=2001))]
    (found, _), (alone, _) = (pasted(p, [ASK, LARGE | {"quorum": 2}]) for p in (past, small()))
    assert found.suggestions == alone.suggestions != []


def test_a_call_that_the_default_denies_stays_denied():
    past = [yes("refund", amount=n) for n in (20, 30, 70, 80) * 15]
    outer = ASK | {"when": "args.amount < 40 || args.amount > 60"}
    _, effect = pasted(past, [outer], default="deny")
    assert [effect("refund", amount=n) for n in (30, 50, 70)] == ["allow", "deny", "allow"]


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ({}, {"amount": "999"}),
        ({}, {"amount": None}),
        ({}, {"amount": 2**60}),
        ({}, {"force": True}),
        ({"force": False}, {"force": True}),
        ({"currency": "EUR"}, {"currency": "BTC"}),
        ({"fee": 2}, {"fee": 900}),
        ({"path": "/srv/app/a"}, {"path": "/srv/b"}),
        ({"path": "/srv/app/a"}, {"path": "/etc/b"}),
        ({"to": ["ana"]}, {"to": ["ana"] * 50}),
    ],
)
def test_one_odd_approval_loosens_no_argument(usual, odd):
    odd = {"amount": 50} | usual | odd
    _, effect = pasted([yes("refund", **odd), *small(**usual)])
    assert (effect("refund", amount=50, **usual), effect("refund", **odd)) == ("allow", "ask")


@pytest.mark.parametrize(
    "amount",
    [
        lambda n: {"amount": f"{n}.50"},
        lambda n: {"amount": f"${n}"},
        lambda n: {"amount": f"{n} EUR"},
        lambda n: {"lines": [{"amount": n}]},
        lambda n: {"amounts": [n]},
        lambda n: {"money": {"amount": n}},
        lambda n: {"password": n},
    ],
)
def test_a_quantity_that_cannot_be_bounded_gets_no_rule_whatever_the_reason_says(amount):
    found, _ = pasted([yes("refund", reason="damaged", **amount(n)) for n in range(70)])
    assert found.suggestions == []


@pytest.mark.parametrize("at", [0, 200])
@pytest.mark.parametrize("refusal", [{"reason": "other"}, {"reason": "damaged", "note": "please"}])
def test_text_is_never_what_keeps_a_refused_call_out(at, refusal):
    past = small(200, reason="damaged")
    past.insert(at, no("refund", amount=80, **refusal))
    _, effect = pasted(past)
    assert effect("refund", amount=80, reason="damaged") == "ask"


def test_a_refused_negative_amount_narrows_the_range():
    past = [no("adjust", by=-40), *(yes("adjust", by=n * 37 % 100 - 50) for n in range(150))]
    _, effect = pasted(past)
    assert [effect("adjust", by=n) for n in (-45, -40, -20, 20)] == ["ask", "ask", "allow", "allow"]


@pytest.mark.parametrize("dollars", [{"currency": "USD"}, {}])
def test_amounts_in_one_currency_do_not_bound_another(dollars):
    yen = [yes("refund", amount=50 + n * 37 % 90 * 100, currency="JPY") for n in range(70)]
    past = [each for pair in zip(small(**dollars), yen, strict=True) for each in pair]
    _, effect = pasted(past)
    assert effect("refund", amount=999, **dollars) == "ask"


def test_many_cheap_items_and_one_dear_item_do_not_allow_many_dear_items():
    _, effect = pasted([yes("buy", count=n, price=100 / n) for n in [*range(1, 21)] * 10])
    assert effect("buy", count=10, price=10.0) == "allow"
    assert effect("buy", count=18, price=18.0) == "ask"


def test_a_local_tools_rule_leaves_out_a_servers_tool_of_the_same_name():
    remote = yes("refund", amount=50)
    remote = type(remote)(remote.call.but(server="bank"), remote.shown, True)
    (only,) = suggest(Policy(), [remote, *small()]).suggestions
    policy = Policy.from_document({"rules": [only.rule]})
    assert [policy.assess(remote.call.but(server=s)).effect for s in (None, "bank")] == [
        "allow",
        "ask",
    ]


def test_the_outliers_that_a_rule_leaves_do_not_become_the_next_rule():
    past = [yes("refund", amount=5000 if n % 50 == 0 else 10 + n % 90) for n in range(500)]
    (first,) = pasted(past, [ASK], least=5)[0].suggestions
    assert pasted(past, [ASK, first.rule], least=5)[0].suggestions == []


@st.composite
def amounts(draw):
    """Usual amounts of one sign or both, and up to a quarter as many from anywhere."""
    low = draw(st.integers(-100, 100))
    usual = draw(st.lists(st.integers(low, low + 100), min_size=16, max_size=40))
    strays = draw(st.lists(st.integers(-(10**6), 10**6), max_size=len(usual) // 4))
    scale = draw(st.sampled_from([1, 0.01]))
    return [round(n * scale, 2) for n in draw(st.permutations(usual + strays))], 200 * scale


@settings(max_examples=100, deadline=None)
@given(amounts())
def test_without_any_one_approval_a_bound_is_nearly_as_far_out(drawn):
    values, largest_usual = drawn
    span = spans.usual(values)
    for at in range(len(values)):
        without = spans.usual(values[:at] + values[at + 1 :])
        near = max(without.reach, largest_usual)
        assert span.high - without.high <= near and without.low - span.low <= near


@settings(max_examples=40, deadline=None)
@given(amounts(), st.data())
def test_a_rule_allows_only_what_several_replaced_decisions_support(drawn, data):
    values, largest_usual = drawn
    rules = [ASK, LARGE | {"quorum": data.draw(st.sampled_from([1, 2]))}]
    reasons = st.sampled_from(["damaged"] * 4 + ["late"])
    past = [yes("refund", amount=n, reason=data.draw(reasons)) for n in values]
    for amount in data.draw(st.lists(st.sampled_from(values), max_size=1)):
        past.insert(data.draw(st.integers(0, len(past))), no("refund", amount=amount, reason="x"))
    approved = [each.call.arguments for each in past if each.approved]
    refused = [each.call.arguments["amount"] for each in past if not each.approved]
    _, effect = pasted(past, rules, least=4)

    tried = {0, 999, *(value + off for value in values for off in (-1, 0, 1))}
    for amount, reason in ((n, text) for n in tried for text in ("damaged", "late", "x")):
        if effect("refund", amount=amount, reason=reason) == "allow":
            replaced = [a for a in approved if (a["amount"] > 1000) == (amount > 1000)]
            assert sum(each["amount"] >= amount for each in replaced) >= 3
            assert sum(each["amount"] <= amount for each in replaced) >= 3
            assert sum(each["reason"] == reason for each in replaced) >= 5
            assert amount not in refused
            assert amount <= 1000 or rules[1]["quorum"] == 1
            assert amount > 1000 or abs(amount) <= 3 * largest_usual
