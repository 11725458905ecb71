"""The commands that use the API, through `main` in this process."""

import asyncio
import json
import os
import re
import subprocess

import pytest

from sayso import Agent
from sayso.agents.scripted import call, scripted
from sayso.cli.main import COMMANDS
from sayso.core.people.members import Account
from sayso.ledger.db.database import Database
from sayso.runtime.temporal.connection import Temporal
from sayso.services.sign_in import proof_of_account
from tests.support.forms import CODE, CODED, FILLED, clerk
from tests.support.model_servers import Loopback
from tests.support.payments import OWNER, PETTY, POLICY, task
from tests.support.processes import SAYSO, environment
from tests.support.servers import free_port
from tests.support.shop import REFUND, told
from tests.support.stack import ADDRESSED, eventually, save_state
from tests.support.terminal import publish
from tests.support.visitor import Visitor

TWO = {"name": "large", "tool": "refund", "effect": "ask", "approvers": ["finance"], "quorum": 2}


@pytest.fixture
def waiting(sayso, shop, tmp_path):
    """A stack with one run, and the request that it waits for."""

    async def waiting(*turns, **config):
        stack = await sayso(shop.agent(*turns or [REFUND]), **config)
        await publish(stack, tmp_path)
        run = await stack.start("Refund A1")
        return stack, run, (await stack.pending(run))["id"]

    return waiting


async def test_a_run_gets_a_context_a_message_a_form_and_a_follow_up(cli, sayso, tmp_path):
    stack = await sayso(clerk(CODE, *[lambda seen: " ".join(seen.messages)] * 2))
    await publish(stack, tmp_path)
    assert "--context" in (await cli("run", "clerk", "Go", "--context", "[1]", status=1)).err
    started = await cli("run", "clerk", "Go", "--context", '{"tenant": "acme"}', "--detach")
    request = (await stack.pending(run := started.out.strip()))["id"]
    await cli("tell", run, "Hurry \x1b[2J")
    assert "has not read this" in (await cli("transcript", run)).out
    assert "still waiting" in (await cli("run", "--continue", run, "More", status=1)).err
    shown = (await cli("show", request)).out
    assert "acme" in shown and "From the budget sheet" in shown and "--value" in shown
    assert "due" in (await cli("reply", request, "--value", '{"account": "Travel"}', status=1)).err
    await cli("reply", request, "--value", json.dumps(FILLED))
    await stack.ended(run)
    assert f"sayso run --continue {run}" in (await cli("tell", run, "Late", status=1)).err
    assert (await cli("run", "--continue", run, "Thanks")).out == "Hurry \\x1b[2J Thanks\n"
    said = (await cli("transcript", run)).out
    assert CODED in said and "\x1b" not in said and "has not read this" not in said


async def test_lists_and_show_tell_of_a_run_and_its_request(cli, waiting):
    stack, run, request = await waiting(rules=[TWO])
    assert (await cli("runs")).out.splitlines()[1].split()[:3] == [run, "waiting", "support"]
    row = (await cli("requests")).out.splitlines()[1]
    assert row.startswith(request)
    assert row.endswith('2 from finance  refund(order_id="A1", amount=300.0)')
    assert (await cli("requests", "--as", "dee")).out == "No pending requests.\n"
    assert (await cli("requests", "--tool", "other")).out == "No pending requests.\n"
    assert f"sayso show {request}" in (await cli("show", run)).out
    assert "To decide" not in (await cli("show", request)).out
    assert f"sayso approve {request} --as ben" in (await cli("show", request, "--as", "ben")).out

    shown = json.loads((await cli("show", request, "--json")).out)
    assert [event["kind"] for event in shown.pop("events")] == ["request.opened"]
    assert shown == await stack.read(f"/v1/requests/{request}")
    assert json.loads((await cli("runs", "--json")).out) == await stack.read("/v1/runs")

    await stack.start()
    listed = await cli("runs", "--limit", 1)
    assert len(listed.out.splitlines()) == 2
    assert "Raise --limit" in listed.err


async def test_a_vote_says_who_is_still_needed_and_a_late_one_who_decided(cli, waiting, shop):
    stack, run, request = await waiting(rules=[TWO])
    assert "ana is not an approver" in (await cli("approve", request, status=1)).err
    first = await cli("approve", request, "--as", "ben", "--comment", "Fine")
    assert first.out == f"Vote counted. {request} still needs 1 more from finance (rule large).\n"
    last = await cli("approve", request, "--as", "cy")
    assert last.out.startswith(f"{request} is approved by ben and cy\nThe call ")
    late = await cli("reject", request, "--as", "ben", status=1)
    assert late.err.startswith("Error: This request is already approved by cy")
    await stack.ended(run)
    assert shop.refunds == [300]
    assert (await cli("requests")).out == "No pending requests.\n"
    assert request in (await cli("requests", "--status", "all")).out


async def test_approving_an_edited_request_needs_the_revision_that_show_gives(cli, waiting, shop):
    stack, run, request = await waiting(rules=[TWO])
    await cli("approve", request, "--as", "ben", "--arguments", '{"order_id": "A1", "amount": 120}')
    refused = (await cli("approve", request, "--as", "cy", status=1)).err
    assert "ben edited it" in refused
    shown = (await cli(*refused.splitlines()[-1].split()[1:])).out
    assert "amount: 120.0" in shown
    (command,) = [line for line in shown.splitlines() if "sayso approve" in line]
    await cli(*command.split()[1:])
    await stack.ended(run)
    assert shop.refunds == [120]


async def test_bad_input_is_named_and_decides_nothing(cli, waiting):
    stack, run, request = await waiting()
    for words, fault in [
        (["approve", request, "--arguments", "{amount: 5}"], "not valid JSON"),
        (["approve", request, "--arguments", ""], "not valid JSON"),
        (["approve", request, "--arguments", "null"], "must be a JSON object"),
        (["approve", request, "--arguments", '{"amount": NaN}'], "not a finite number"),
        (["approve", request, "--arguments", '{"a": 1, "a": 2}'], "the key 'a' twice"),
        (["approve", request, "--arguments", '{"amount": 5}'], "order_id"),
        (["approve", request, "--uses", 3], "Add --grant"),
        (["approve", request, "--grant", "run", "--for", "soon"], "not a duration"),
        (["approve", request, "--grant", "run", "--when", "args.amount <"], "when"),
        (["approve", request, "--comment", "\udcff"], "nicode"),
        (["approve", request, "--as", "anna"], "Did you mean 'ana'?"),
        (["approve", request, "--as", "backend"], "only people decide"),
        (["approve", run], f"sayso requests --run {run}"),
        (["cancel", request], f"sayso reject {request} --stop-run"),
        (["reply", request, "Yes"], "approve or reject it"),
        (["show", "../runs"], "no run or request"),
        (["run", "suport", "Go"], "Known agents: support"),
        (["run", "support", "Other", "--id", run], "another body"),
        (["requests", "--search", "\udcff"], "not valid utf-8"),
        (["review"], "no terminal"),
    ]:
        result = await cli(*words, status=1)
        assert fault in result.err, words
        assert (result.out, len(result.err.splitlines())) == ("", 1)
    assert (await stack.read(f"/v1/requests/{request}"))["decisions"] == []


async def test_a_reply_and_a_reason_reach_the_agent(cli, waiting):
    question = call("ask_human", question="Damaged?", choices=["Yes", "No"])
    stack, run, request = await waiting([question, REFUND])
    question, request = [(await stack.pending(run, kind=k))["id"] for k in ("question", "approval")]
    assert "must be one of: Yes, No" in (await cli("reply", question, "Maybe", status=1)).err
    answered = json.loads((await cli("reply", question, "yes", "--json")).out)
    assert (answered["answer"], answered["confirmed"]) == ("Yes", True)
    await cli("reject", request, "--reason", "Too late")
    assert told(await stack.ended(run)) == ["Yes", "Rejected by ana, and not run: Too late"]


async def test_with_no_worker_an_edit_reads_as_queued_and_a_cancel_as_done(cli, waiting):
    stack, run, request = await waiting()
    await stack.stop_worker()
    await stack.runtime.processes.refresh()
    edit = '{"order_id": "A1", "amount": 5}'
    queued = (await cli("approve", request, "--arguments", edit, status=3)).out
    assert queued.startswith("Queued, not decided")
    assert "approved" not in queued
    as_json = json.loads(
        (await cli("approve", request, "--arguments", edit, "--json", status=3)).out
    )
    assert (as_json["status"], as_json["confirmed"]) == ("pending", False)
    assert "is cancelled" in (await cli("cancel", run)).out


async def test_a_grant_is_given_listed_and_revoked(cli, waiting):
    _, _, request = await waiting()
    bounds = ["--grant", "agent", "--for", "2h", "--uses", 3, "--when", "args.amount < 50"]
    words = "refund by support in any run, for 2h, 3 times, when args.amount < 50"
    assert (
        f"Always allowed: {words}." in (await cli("approve", request, *bounds, "--as", "ben")).out
    )
    listed = (await cli("grants")).out
    assert words in listed
    assert "0 of 3" in listed
    id = listed.split()[0]
    for order in (["grants", "--as", "cy", "revoke", id], ["grants", "revoke", id, "--as", "cy"]):
        assert "Only the person who gave" in (await cli(*order, status=1)).err
    assert (await cli("grants", "revoke", id)).out == f"Revoked {id}: {words}.\n"
    assert (await cli("grants")).out == "No grants.\n"


async def test_run_without_a_terminal_says_so_and_ends_as_the_run_does(cli, waiting, capsys):
    stack, run, request = await waiting(REFUND, "Paid.\x1b[2J")
    following = asyncio.create_task(cli("run", "support", "Refund A1", "--id", run))
    await eventually(lambda: "There is no terminal to prompt on" in capsys.readouterr().err)
    await stack.approve({"id": request})
    result = await following
    assert result.out == "Paid.\\x1b[2J\n"
    assert "Run completed" in result.err
    again = await cli("run", "support", "Refund A1", "--id", run, "--json")
    assert json.loads(again.out)["output"] == "Paid.\x1b[2J"

    run = (await cli("run", "support", "Go", "--detach")).out.strip()
    assert (await cli("cancel", run)).out == f"{run} is cancelled\n"
    assert (await cli("run", "support", "Go", "--id", run, status=4)).out == ""


async def test_a_failed_run_exits_with_1_and_its_error(cli, sayso, shop, tmp_path):
    lookup = call("find_order", order_id="A1")
    await publish(await sayso(shop.agent(lookup, lookup, max_steps=1)), tmp_path)
    result = await cli("run", "support", "Go", status=1)
    assert result.out == ""
    assert "Run failed: " in result.err


async def test_whatever_is_down_is_named_in_one_line(cli, waiting, monkeypatch):
    stack, _, request = await waiting()
    nowhere = f"127.0.0.1:{free_port()}"

    async def names(what, *commands):
        for words in commands:
            (line,) = (await cli(*words, status=1)).err.splitlines()
            assert line.replace("Not confirmed. ", "").startswith(
                f"Error: {what} is unreachable"
            ), line

    changes = ["approve", request], ["run", "support", "Go"]
    with monkeypatch.context() as patch:
        patch.setattr(stack.runtime.temporal, "client", Temporal(nowhere).client)
        await names(f"Temporal at {nowhere}", changes[1])

    ledger = f"The ledger at postgresql+psycopg://me:***@{nowhere}/sayso"
    with monkeypatch.context() as patch:
        patch.setenv("SAYSO_DATABASE_URL", f"postgresql://me:secret@{nowhere}/sayso")
        patch.setattr(stack.ledger.tokens, "db", Database(os.environ["SAYSO_DATABASE_URL"]))
        await names(ledger, *changes, ["runs"], ["migrate"], ["token", "create", "dev"])

    await stack.stop_api()
    await names(f"Sayso at {stack.url}", *changes, ["runs"], ["show", request], ["grants"])


async def test_with_no_server_to_find_it_says_how_to_give_one(cli):
    assert "set SAYSO_URL and SAYSO_TOKEN" in (await cli("runs", status=1)).err


async def test_a_token_works_until_it_is_revoked(cli, sayso, tmp_path, monkeypatch):
    stack = await sayso()
    (tmp_path / "sayso.yaml").write_text("people: {ana: {}}")
    folder = "--data-dir", stack.settings.data_dir
    assert "Did you mean 'ana'?" in (await cli("token", "create", "anna", status=1)).err
    assert "no ledger" in (await cli("token", "list", status=1)).err
    assert not (tmp_path / ".sayso").exists()

    (token,) = (await cli("token", "create", "ana", *folder)).out.splitlines()
    monkeypatch.setenv("SAYSO_URL", stack.url)
    monkeypatch.setenv("SAYSO_TOKEN", token)
    assert (await cli("runs")).out == "No runs.\n"
    listed = (await cli("token", "list", *folder)).out
    assert token not in listed
    id = listed.splitlines()[1].split()[0]
    assert (await cli("token", "revoke", id, *folder)).out == "Revoked 1 token.\n"
    await cli("runs", status=1)
    assert token not in (await cli("token", "revoke", token, *folder, status=1)).err
    assert "revoked" in (await cli("token", "list", *folder)).out


async def test_migrate_says_what_it_did(cli, database_url, monkeypatch):
    monkeypatch.setenv("SAYSO_DATABASE_URL", database_url)
    assert (await cli("migrate")).out.startswith("Created the ledger")
    assert (await cli("migrate")).out.startswith("The ledger is already")


@pytest.mark.parametrize("name", [row[0] for rows in COMMANDS.values() for row in rows])
async def test_every_listed_command_loads_and_is_documented(cli, name, pytestconfig):
    assert (await cli(name, "--help")).out.startswith(f"Usage: sayso {name} ")
    assert f"`sayso {name}" in (pytestconfig.rootpath / "docs/reference/cli.md").read_text()


async def test_the_version_and_a_misspelt_command(cli):
    assert (await cli("--version")).out.startswith("sayso 0.")
    assert "Did you mean 'approve'?" in (await cli("aprove", status=2)).err


def test_a_closed_pipe_ends_a_command_quietly():
    read, write = os.pipe()
    os.close(read)
    result = subprocess.run(
        [*SAYSO, "--help"], stdout=write, stderr=subprocess.PIPE, env=environment()
    )
    os.close(write)
    assert (result.returncode, result.stderr) == (1, b"")


async def _rule_met(stack, request):
    await stack.approve({"id": request}, by="ben")


async def _decider_pending(stack, request):
    assert (await stack.request({"id": request}))["rules"][0]["opinions"] == []


async def _deadline_passed(stack, request):
    await stack.stop_worker()
    state = await stack.ledger.requests.state(request)
    save_state(stack.ledger, state.but(expires_at=state.opened_at))


@pytest.mark.parametrize(
    ("arrange", "offered"),
    [(_rule_met, {"reject"}), (_decider_pending, {"approve", "reject"}), (_deadline_passed, set())],
)
async def test_show_and_the_inbox_offer_the_same(cli, waiting, arrange, offered):
    one = TWO | {"quorum": 1}
    decider = {"decider": "slow"} if arrange is _decider_pending else {}
    rules = [one | decider, one | {"name": "top", "approvers": ["dee"]}]
    with Loopback(lambda received: None) as silent:
        deciders = {"slow": {"type": "webhook", "url": silent.url, "timeout": 600}}
        stack, _, request = await waiting(rules=rules, deciders=deciders)
        await arrange(stack, request)
        cy = await Visitor(stack).sign_in("cy")
        page = (await cy.http.get(f"/requests/{request}")).text
        shown = (await cli("show", request, "--as", "cy")).out
        assert set(re.findall(r'name="action" value="(approve|reject)"', page)) == offered
        assert set(re.findall(r"sayso (approve|reject) ", shown)) == offered
        assert request not in (await cy.http.get("/")).text
        assert request in (await cy.http.get("/?status=pending")).text


async def test_a_piped_answer_keeps_the_joiners_that_its_spelling_needs(cli, sayso, tmp_path):
    await publish(await sayso(Agent("writer", scripted("می\u200cخواهم ad\u200cmin"))), tmp_path)
    assert (await cli("run", "writer", "Go")).out == "می\u200cخواهم ad\\u200cmin\n"


async def test_show_and_lists_tell_what_changed_and_what_became_of_the_call(cli, waiting):
    long = call("refund", order_id="A" * 200, amount=312.4)
    stack, run, request = await waiting(long)
    await cli("approve", request, "--arguments", json.dumps(long.arguments | {"amount": 49}))
    await stack.ended(run)
    shown = (await cli("show", request)).out
    assert re.search(r"2: ana edited the call.*\n.*amount: 312.4 → 49", shown)
    assert re.search(r"Outcome +The call is done\n.*Refunded 49", shown)
    assert re.search(r"approved +ana +done", (await cli("requests", "--status", "all")).out)


async def test_revoking_a_name_ends_sign_ins_and_mailed_links_too(cli, waiting):
    stack, _, request = await waiting()
    links, ours = stack.ledger.links, ("--data-dir", stack.settings.data_dir)
    about = {"request_id": request, "revision": 1}
    mailed = {
        name: await links.create("decide", about | {"voter": name}, 600) for name in ("ben", "cy")
    }
    session = await links.create("session", {"name": "cy"}, 600)
    said = await cli("token", "revoke", "cy", *ours)
    assert said.out == "Revoked 1 token.\nEnded 1 sign-in and 1 mailed link.\n"
    inbox = await stack.http.get("/", headers={"Cookie": f"sayso_session={session}"})
    assert inbox.headers["location"] == "/sign-in"
    for name, status in [("cy", 404), ("ben", 200)]:
        tap = await stack.http.post(f"/decide/{mailed[name]}", data={"action": "approve"})
        assert tap.status_code == status


async def test_budgets_away_reassign_and_people_at_the_terminal(cli, sayso, books, tmp_path):
    oidc = {"issuer": "https://id.invalid", "client_id": "a", "client_secret": "b"}
    oidc["groups"] = {"Fin": "finance"}
    stack = await sayso(books.agent, people=ADDRESSED, oidc=oidc, **POLICY)
    await publish(stack, tmp_path)
    await stack.ended(await stack.start(task(12.5)))
    id = (await stack.pending(await stack.start(task(900))))["id"]
    assert re.search(r"petty +12.5 +87.5 +100 +1d +1 ", (await cli("budgets")).out)
    assert "No budgets" in (await cli("budgets", "--as", "ben")).out

    going = "away", "--as", "ben", "--to", "cy", "--until"
    assert "in the past" in (await cli(*going, "2020-01-31", status=1)).err
    assert "is not like" in (await cli(*going, "31/01/2099", status=1)).err
    assert "cy stands in for ben until" in (await cli(*going, "2w")).out
    shown = (await cli("show", id, "--as", "cy")).out
    assert re.search(r'Facts .*owner: "ben"', shown) and "cy stands in for ben" in shown
    assert "ben is not away" in (await cli("away", "--end", "--as", "ben")).out
    handed = await cli("reassign", id, "--to", "dee", "--from", "ben", "--reason", "Ill")
    assert handed.out == "Reassigned. dee now decides in place of ben.\n"
    assert "approved by dee (for ben)" in (await cli("approve", id, "--as", "dee")).out

    (tmp_path / "sayso.yaml").write_text(json.dumps(stack.config))
    ledger = "--data-dir", stack.settings.data_dir
    await proof_of_account(stack.runtime, Account(oidc["issuer"], "1", "zoe@example.com", ("Fin",)))
    assert re.search("zoe@example.com +provider +- +finance", (await cli("people", *ledger)).out)
    token = (await cli("token", "create", "zoe@example.com", *ledger)).out.strip()
    assert "Forgot" in (await cli("people", "forget", "zoe@example.com", *ledger)).out
    assert await stack.ledger.tokens.find(token) is None
    assert "No account" in (await cli("people", "forget", "ben", *ledger, status=1)).err
    lines = (await cli("audit", "changes", *ledger)).out.splitlines()
    kinds = [json.loads(line)["kind"].removeprefix("person.") for line in lines]
    assert kinds == ["away", "back", "admitted", "forgotten"]


async def test_check_explain_and_simulate_know_facts_owners_and_budgets(
    cli, sayso, books, tmp_path
):
    stack = await sayso(books.agent, **POLICY)
    for amount in (60, 30):
        await stack.ended(await stack.start(task(amount)))
    for amount in (20, 900):
        await stack.pending(await stack.start(task(amount)))
    config, ledger = tmp_path / "sayso.yaml", ("--data-dir", stack.settings.data_dir)
    config.write_text(json.dumps(stack.config))
    assert "no problems found" in (await cli("policy", "check")).out
    assert "0 of 4" in (await cli("policy", "simulate", config, *ledger)).out

    explain = "policy", "explain", "pay"
    assert (
        "may decide: cy\n"
        in (await cli(*explain, '{"amount": 900}', "--facts", '{"owner": "cy"}')).out
    )
    bare = (await cli(*explain, '{"amount": 900}')).out
    assert "So it asks directors" in bare and "Without --facts" in bare
    small = (await cli(*explain, '{"amount": 12}')).out
    assert "takes 12 from a budget of 100 in any 1d. If it does not fit: directors" in small

    lower = PETTY | {"budget": PETTY["budget"] | {"max": 80}}
    config.write_text(json.dumps(stack.config | {"default": "ask", "rules": [lower, OWNER]}))
    report = json.loads((await cli("policy", "simulate", config, "--json", *ledger)).out)
    changes = [(each["summary"][-5:], each["after"]["effect"]) for each in report["changes"]]
    assert changes == [("30.0)", "ask"), ("20.0)", "allow")]
    assert "any person can approve" in (await cli("policy", "check")).out
    assert "any person can approve" in (await cli("policy", "check", "--strict", status=1)).err
