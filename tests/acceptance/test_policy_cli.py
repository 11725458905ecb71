import asyncio
import json
import sys
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from sayso.cli.commands.setup.policy import app
from sayso.config import load_config
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Call
from sayso.core.errors import SaysoError
from sayso.core.requests.state import MaskedSubject
from sayso.ledger import Ledger
from sayso.ledger.calls import calls
from sayso.runtime.settings import Settings
from tests.support.mcp_servers import bare_server

AGENTS = '''
from sayso import Agent, tool

@tool(read_only=True)
def find_order(order_id: str) -> str:
    """Look an order up."""

@tool(secret=["pin"])
def refund(amount: float, pin: str = "0000") -> str:
    """Pay money back."""

support = Agent("support", model="openai:gpt-5.6", tools=[find_order, refund])
sales = Agent("sales", model="openai:gpt-5.6", tools=[find_order])
'''
CONFIG = """\
people:
  ana: {groups: [finance]}
  ben: {groups: [finance]}
  cy: {}
rules:
  - {name: small, tool: refund, when: args.amount <= 20, effect: allow}
  - name: large
    tool: refund
    when: args.amount > 20
    effect: ask
    approvers: [finance]
    self_approval: false
  - {name: no-drops, tool: "drop_*", effect: deny, reason: Never in production}
  - {name: git, server: git, effect: ask}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("SAYSO_CONFIG", "SAYSO_DATABASE_URL", "SAYSO_DATA_DIR"):
        monkeypatch.delenv(name, raising=False)
    Path("policy_shop.py").write_text(AGENTS)
    Path("sayso.yaml").write_text(CONFIG)
    yield
    sys.modules.pop("policy_shop", None)


def policy(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def failure(*arguments):
    with pytest.raises(SaysoError) as caught:
        policy(*arguments)
    return str(caught.value)


def test_check_passes_a_sound_config_and_says_what_it_could_not_check():
    assert "argument names were not checked" in policy("check")
    assert policy("check", "policy_shop.py").splitlines()[-2:] == [
        "sayso.yaml: 4 rules, no problems found.",
        "The tools of MCP servers were not checked, in rules: git.",
    ]


def test_check_lists_what_will_be_masked_and_public_overrules_only_a_guess():
    Path("policy_shop.py").write_text(AGENTS.replace("order_id: str", "api_key: str"))
    assert policy("check", "policy_shop.py").splitlines()[:4] == [
        "Masked from reviewers:",
        "  support: find_order: api_key (guessed)",
        "  support: refund: pin",
        "  sales: find_order: api_key (guessed)",
    ]
    Path("sayso.yaml").write_text(CONFIG + 'public: {"*": [api_key, pin]}\n')
    shown = policy("check", "policy_shop.py")
    assert "api_key" not in shown and "  support: refund: pin\n" in shown


def test_check_does_not_call_a_missing_config_sound():
    Path("sayso.yaml").unlink()
    assert "no sayso.yaml here" in policy("check")


def test_check_fails_on_misspelt_tools_and_arguments_with_the_nearest_names():
    text = CONFIG.replace("args.amount >", "args.ammount >").replace("l: refund,", "l: Refund,")
    Path("other.yaml").write_text(text)
    heading, tool, argument = failure("check", "policy_shop", "--config", "other.yaml").splitlines()
    assert heading == "other.yaml has 2 problems:"
    assert tool.startswith("other.yaml:6: ") and "Did you mean 'refund'?" in tool
    assert argument.startswith("other.yaml:9: ") and "Did you mean args.amount?" in argument


def test_check_and_explain_know_sub_agents_servers_and_the_context():
    team = AGENTS.replace("support = ", "from sayso import MCPServer\nsupport = lambda: ")
    team += 'boss = Agent("boss", "x:y", tools=[support(), MCPServer("git", ["not-started"])])\n'
    Path("policy_shop.py").write_text(team)
    rule = "{name: vip, agent: boss, tool: refund, when: context.vip, effect: deny}"
    Path("sayso.yaml").write_text(f"{CONFIG}  - {rule}\n")
    assert "5 rules, no problems found" in policy("check", "policy_shop.py")
    call = "explain", "refund", '{"amount": 5}', "--agent=support", '--context={"vip": true}'
    assert "no match  deny   vip" in policy(*call)
    assert "matches   deny   vip" in policy(*call, "--above=boss")


def test_check_lists_an_mcp_servers_tools_and_warns_of_a_misspelt_one(tmp_path):
    server = f"MCPServer('git', {bare_server(tmp_path / 'journal')!r})"
    agent = f"from sayso import MCPServer\ndev = Agent('dev', 'x:y', tools=[{server}])\n"
    Path("policy_shop.py").write_text(AGENTS + agent)
    Path("sayso.yaml").write_text(f"{CONFIG}  - {{server: git, tool: purje, effect: deny}}\n")
    shown = policy("check", "policy_shop.py")
    assert "Did you mean 'purge'?" in shown and shown.endswith("5 rules, 1 warning.\n")
    assert "Note: sayso.yaml:6" in shown and "any negative value" in shown


def test_explain_shows_each_rule_the_verdict_and_who_may_decide():
    arguments = '{"amount": "500", "pin": "4711"}'
    shown = policy("explain", "refund", arguments, "--file=policy_shop.py", "--started-by=ana")
    assert shown.splitlines() == [
        'refund(amount=500.0, pin="********") by agent support',
        "",
        "  no match  allow  small     its condition is false",
        "  matches   ask    large     its condition is true",
        "  no match  deny   no-drops  it is for another tool",
        "  no match  ask    git       it is for calls to an MCP server",
        "",
        "Verdict: ask. Approval is needed under rule 'large'.",
        "  large: finance; not the starter; within 1d",
        "    may decide: ben",
    ]


def test_explain_without_the_agents_takes_arguments_as_an_outside_caller_sends_them():
    report = json.loads(policy("explain", "refund", '{"amount": "5", "token": "abcd"}', "--json"))
    assert report["call"]["arguments"] == {"amount": "5", "token": "********"}
    assert [rule["matched"] for rule in report["rules"]] == [False, True, False, False]
    assert "wrong type" in report["rules"][0]["error"]
    assert (report["verdict"]["effect"], report["asked"]) == ("ask", {"large": ["ana", "ben"]})


def test_explain_applies_the_tools_options_and_the_gateways_wait():
    lookup = ("find_order", '{"order_id": "7"}', "--file=policy_shop.py", "--agent=sales")
    assert "Verdict: allow. The tool is read-only." in policy("explain", *lookup)
    assert "git: any person; within 5m" in policy("explain", "git_commit", "--server=git")


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["refund", "{amount: 5}"], "not valid JSON"),
        (["refund", "[5]"], "a JSON object"),
        (["refund", '{"amount": NaN}'], "not a finite number"),
        (["refund", "--started-by=anna"], "Did you mean 'ana'?"),
        (["refund", '{"amount": "lots"}', "--file=policy_shop.py"], "amount"),
        (["refnd", "--file=policy_shop.py"], "Did you mean 'refund'?"),
        (["refund", "--file=policy_shop.py", "--agent=suport"], "Did you mean 'support'?"),
        (["find_order", "--file=policy_shop.py"], "Choose one with --agent"),
        (["ask_human"], "A question goes to: any person"),
    ],
)
def test_explain_refuses_bad_input_clearly(arguments, says):
    assert says in failure("explain", *arguments)


def record_refunds(amounts, data_dir, session=None):
    assess = load_config().policy.assess
    with closing(Ledger(Settings(data_dir=data_dir).ledger_url)) as ledger:
        asyncio.run(ledger.migrate())
        with ledger.db.writing() as tx:
            for index, amount in enumerate(amounts):
                arguments = {"amount": amount, "password": "hunter2"}
                call = Call(agent="support", tool="refund", arguments=arguments)
                subject = Subject(shown=MaskedSubject(agent="support"), session=session)
                subject = subject.with_call(call, assess(call))
                calls.add(tx, f"call_{index:04}", subject, f"request/req_{index}")


def test_simulate_shows_which_past_verdicts_would_change():
    record_refunds([5, 5000, *[30] * 7], Path("data"))
    stricter = "  - {name: huge, tool: refund, when: args.amount > 1000, effect: deny}\n"
    Path("new.yaml").write_text(CONFIG.replace("20", "50") + stricter)

    shown = policy("simulate", "new.yaml", "--data-dir=data")
    assert shown.startswith("8 of 9 past calls would change under new.yaml.\n\n7 calls\n")
    assert "was  ask [large: finance; not the starter; within 1d]\n  now  allow [small]" in shown
    assert "and 2 earlier" in shown
    assert "now  deny [huge]" in shown

    as_json = policy("simulate", "new.yaml", "--data-dir=data", "--json")
    changes = json.loads(as_json)["changes"]
    assert [change["after"]["effect"] for change in changes] == ["deny", *["allow"] * 7]
    assert "hunter2" not in shown + as_json


def test_simulate_counts_new_approvers_as_a_change_and_a_new_name_as_none():
    record_refunds([5, 30], Path(".sayso"))
    Path("renamed.yaml").write_text(CONFIG.replace("large", "big").replace("small", "tiny"))
    Path("others.yaml").write_text(CONFIG.replace("approvers: [finance]", "approvers: [cy]"))
    assert policy("simulate", "renamed.yaml").startswith("0 of 2 ")
    assert policy("simulate", "others.yaml").startswith("1 of 2 ")


def test_simulate_gives_each_session_its_budget_for_a_run():
    record_refunds([5, 5, 5], Path(".sayso"), session="backend/one")
    budget = {"sum": "args.amount", "max": 10, "per": "run"}
    rule = {"name": "petty", "tool": "refund", "effect": "allow", "budget": budget}
    Path("new.yaml").write_text(json.dumps({"rules": [rule]}))
    changes = json.loads(policy("simulate", "new.yaml", "--json"))["changes"]
    assert [change["after"]["effect"] for change in changes] == ["ask"]


def test_simulate_does_not_invent_an_empty_ledger():
    assert "There is no ledger in" in failure("simulate", "sayso.yaml")
    assert not Path(".sayso").exists()
