import pytest
from ruamel.yaml import YAML

from sayso.core.calls.verdicts import Call
from sayso.core.masking.masks import mask
from sayso.core.requests.precedents import Precedent
from sayso.policy import Policy
from sayso.policy.suggesting.suggestions import suggest


def call(tool, **arguments):
    return Call(agent="bot", tool=tool, arguments=arguments)


def yes(tool, **arguments):
    return Precedent(call(tool, **arguments), mask(arguments)[0], True)


def no(tool, **arguments):
    return Precedent(call(tool, **arguments), mask(arguments)[0], False)


def pasted(past, rules=()):
    """Return what is found, and the effect of a call once its YAML is in the config."""
    found = suggest(Policy.from_document({"rules": rules}), past)
    narrowed = {name: when for each in found.suggestions for name, when in each.narrow.items()}
    kept = [r | {"when": narrowed[r["name"]]} if r["name"] in narrowed else r for r in rules]
    added = [YAML(typ="safe").load(each.as_yaml())[0] for each in found.suggestions]
    policy = Policy.from_document({"rules": kept + added})
    return found, lambda tool, **arguments: policy.assess(call(tool, **arguments)).effect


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
    }
    assert (only.prompts_saved, only.later_decisions, only.later_saved) == (10, 3, 3)
    assert "10 of the 40" in found.passed_over[0].why
    assert [effect(tool, id=1) for tool in ("get_order", "cancel")] == ["allow", "ask"]


def test_a_rule_keeps_to_the_ranges_and_values_that_were_approved():
    found, effect = pasted(refunds(40))
    usual = {"order": "B1", "amount": 14, "currency": "EUR"}
    assert effect("refund", **usual) == "allow"
    for change in (
        {"amount": 15},
        {"amount": -1},
        {"amount": "5"},
        {"currency": "USD"},
        {"all": 1},
    ):
        assert effect("refund", **usual | change) == "ask"
    assert found.suggestions[0].caution == "It allows any value of: order."


def test_a_range_stops_below_what_was_refused():
    large = {"order": "C", "currency": "EUR"}
    past = [no("refund", amount=500, **large), yes("refund", amount=900, **large), *refunds(60)]
    _, effect = pasted(past)
    assert [effect("refund", amount=n, **large) for n in (14, 500, 900)] == ["allow", "ask", "ask"]


@pytest.mark.parametrize("at", [0, 99])
def test_nothing_is_proposed_that_was_refused_early_or_late(at):
    for past in (refunds(100), [yes("get_file", name=f"f{n}") for n in range(100)]):
        past[at] = Precedent(past[at].call, past[at].shown, False)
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


def test_an_ask_rule_is_narrowed_and_a_two_person_rule_is_left():
    asks = {"name": "all", "tool": "*", "when": "args.amount > 1 || tool == 'x'", "effect": "ask"}
    found, effect = pasted(refunds(50), [asks])
    assert "#   when: " in found.suggestions[0].as_yaml()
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
