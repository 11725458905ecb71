"""The output of `sayso policy suggest`, pasted as it says into config files of every style."""

import json

import pytest

from sayso.cli.commands.setup import policy_suggest
from sayso.config import config_from, load_config
from sayso.core.calls.verdicts import Call
from sayso.core.requests.precedents import Precedent
from tests.support.precedents import call, paste, yes

PEOPLE = "people: {ana: {groups: [support]}}\n"
ASK = "{name: refunds, tool: refund, effect: ask, approvers: [support]}"
FILES = {
    "block": f"{PEOPLE}rules:\n  - name: refunds\n    tool: refund\n    effect: ask\n",
    "no indent": f"rules:\n- {ASK}\n{PEOPLE}",
    "deep, with comments": f"# Ours\n{PEOPLE}rules:  # - [x]\n\n# - old\n      -   {ASK}  # Why\n",
    "indented whole": f"---\n  {PEOPLE}  rules: &all\n  - {ASK}\n...\n",
    "Windows": f"\ufeff{PEOPLE}rules:\n    - {ASK}".replace("\n", "\r\n"),
    "flow": f"rules: [{ASK}]  # Why\n{PEOPLE}",
    "flow on lines": f"{PEOPLE}rules:\n  [  # Why\n    {ASK},\n  ]\n",
    "JSON": json.dumps({"public": ["a"], "rules": [{"tool": "refund", "effect": "ask"}]}),
    "JSON with no rules": json.dumps({"people": {"ana": {}}}, indent=2),
    "JSON with null": json.dumps({"rules": None, "timeout": "1h"}, indent=2),
    "no rules": "people:\n  ana:\n    groups: [support]\n# The end",
    "no rules, closed": f"{PEOPLE}default: {{approvers: [support]}}\n...\n",
    "blank rules": f"rules:\n{PEOPLE}",
    "null rules": f"rules: ~  # None yet\n{PEOPLE}",
    "empty list": f"rules: []\n{PEOPLE}",
    "only a start": "# Nothing yet\n---\n",
    "only a comment": "# Nothing yet\n",
    "conditions with no gap": PEOPLE
    + """rules:
  - {name: 'up to 1,000', tool: refund, when: args.amount <= 1000, effect: ask, approvers: support}
  - tool: refund
    when: |
      args.amount > 1000 // Large
    effect: ask
    approvers: ana
""",
    "several rules, and variables": PEOPLE
    + """rules:
  - &base {name: "${RULE}", tool: refund, effect: ask, decider: second}
  - <<: *base
    name: not ours
    tool: "*"
    when: args.?order.orValue("") != "${ACCOUNT}"
  - {tool: refund, when: args.amount > 1000, effect: deny}
deciders: {second: {type: python, function: "json:loads"}}
""",
}
ODD = 'it\'s "${ACCOUNT}": #1, [é😀]\\'
PAST = [yes("refund", order=f"A{n}", amount=10 + n * 37 % 90, note=ODD) for n in range(70)]
PAST += [yes("get_order", order=f"A{n}") for n in range(10)]
USUAL = {"order": "B1", "amount": 50, "note": ODD}
OTHERS = [
    *(call("refund", **USUAL | {"amount": n}) for n in (999, 2001, -5, "50", float("nan"))),
    call("refund", **USUAL | {"note": "x"}),
    call("refund", **USUAL, force=True),
    call("refund"),
    call("Refund", **USUAL),
    call("cancel", **USUAL),
    call("refund", **USUAL).but(agent="helper", above=("bot",)),
]


@pytest.fixture
def suggested(tmp_path, monkeypatch, capsys):
    """`suggested(past)` is what the command prints for sayso.yaml in `tmp_path`."""
    monkeypatch.setenv("RULE", "rule-from-the-environment")
    monkeypatch.setenv("ACCOUNT", "acct-71c3f0")

    def run(past, **options):
        monkeypatch.setattr(policy_suggest, "on_ledger", lambda *_: past)
        policy_suggest.suggest(config_path=tmp_path / "sayso.yaml", **options)
        return capsys.readouterr().out

    return run


def verdicts(config, calls):
    return [config.policy.assess(each).but(policy_version="", errors=()) for each in calls]


@pytest.mark.parametrize("style", FILES)
def test_the_output_pasted_as_it_says_allows_those_calls_and_changes_no_other(
    style, suggested, tmp_path
):
    (file := tmp_path / "sayso.yaml").write_bytes(FILES[style].encode())
    before, output = load_config(file), suggested(PAST)
    assert "acct-71c3f0" not in output and "from-the-environment" not in output
    paste(output, output.split("\n")[1])

    after = load_config(file)
    assert after.problems([]) == before.problems([]) == []
    assert after.warnings([]) == before.warnings([]) == []
    covered = [call("refund", **USUAL), call("get_order", order="B1")]
    assert [each.effect for each in verdicts(before, covered)] == ["ask", "ask"]
    assert [each.effect for each in verdicts(after, covered)] == ["allow", "allow"]
    assert verdicts(after, OTHERS) == verdicts(before, OTHERS)
    assert after.lines.cut_from(before.lines) is None
    assert suggested(PAST).startswith("# No rule to suggest")


def test_the_short_form_for_mcp_tools_gets_an_exception_too(suggested, tmp_path):
    (file := tmp_path / "sayso.yaml").write_text("filters: {hitl: {destructive_tools: [refund]}}")
    past = [Precedent(each.call.but(server="bank"), each.shown, True) for each in PAST]
    paste(output := suggested(past), output.split("\n")[1])
    config = load_config(file)
    calls = [call("refund", **USUAL | {"amount": n}).but(server="bank") for n in (50, 999)]
    assert [each.effect for each in verdicts(config, calls)] == ["allow", "ask"]
    assert config.problems([]) == []


@pytest.mark.parametrize("style", ["block", "flow"])
def test_an_invisible_character_is_spelt_out_and_still_matches(style, suggested, tmp_path):
    (file := tmp_path / "sayso.yaml").write_text(FILES[style])
    output = suggested([yes("get_\u3164order", id=n) for n in range(10)])
    assert output.isascii()
    paste(output, output.split("\n")[1])
    assert load_config(file).policy.assess(call("get_\u3164order")).effect == "allow"


def test_a_rule_that_would_show_a_variables_value_is_withheld(suggested, tmp_path):
    (tmp_path / "sayso.yaml").write_text(FILES["several rules, and variables"])
    past = [yes("refund", amount=10 + n % 5, to="iban/acct-71c3f0") for n in range(70)]
    for output in (suggested(past), suggested(past, as_json=True)):
        assert "acct-71c3f0" not in output and "ACCOUNT" in output


EXCEPTION = {"name": "small", "tool": "refund", "effect": "allow", "instead_of": "refunds"}
REFUNDS = {"name": "refunds", "tool": "refund", "effect": "ask"}


@pytest.mark.parametrize(
    ("rules", "effect"),
    [
        ([REFUNDS], "allow"),
        ([], "ask"),
        ([REFUNDS, REFUNDS | {"name": "other"}], "ask"),
        ([REFUNDS | {"when": "args.absent > 1"}], "ask"),
        ([REFUNDS | {"effect": "deny"}], "deny"),
    ],
)
def test_an_exception_holds_only_where_exactly_its_rules_ask(rules, effect):
    policy = config_from({"rules": [EXCEPTION, *rules]}).policy
    assert policy.assess(Call(agent="bot", tool="refund", arguments={})).effect == effect


def test_an_exception_to_a_rule_that_was_renamed_is_a_problem():
    config = config_from({"rules": [EXCEPTION, REFUNDS | {"name": "refund", "when": "true"}]})
    (problem,) = config.problems([])
    assert "'refunds' is no ask rule. Did you mean" in problem


def test_an_exception_with_a_budget_can_leave_calls_open_to_anyone():
    rules = [EXCEPTION | {"budget": {"max": 5, "per": "1d"}}, REFUNDS | {"approvers": "dev"}]
    (warning,) = config_from({"rules": rules}).warnings([])
    assert "once the budget of rule 'small' has run out" in warning
