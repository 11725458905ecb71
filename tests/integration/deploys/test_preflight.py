"""`sayso preflight`."""

import uuid
from functools import partial

import pytest

from sayso.cli.commands.production import preflight as command
from sayso.replay import replayed
from sayso.workflows.notice import DeliverNotice
from tests.support.deploys import agent

HEAD = """
from sayso import Agent, tool
from sayso.agents.scripted import scripted
"""
SAME = "def refund(order_id: str, amount: float): raise SystemExit"
RENAMED = """
@tool(aliases=["refund"])
def pay_back(order_id: str, amount: float, express: bool = True): raise SystemExit
"""
STRICTER = {"tool": "pay_back", "when": "args.express", "effect": "ask", "approvers": ["directors"]}


@pytest.fixture
def preflight(preflight_of):
    def preflight(stack, code, *, name="support", **options):
        tool = code.partition("def ")[2].partition("(")[0]
        source = f"{HEAD}\n{code}\nagent = Agent({name!r}, scripted(), tools=[{tool}])\n"
        return preflight_of(stack, source, **options)

    return preflight


async def test_preflight_says_what_a_deploy_would_do_and_changes_nothing(
    sayso, versions, preflight
):
    stack = await sayso(versions.old)
    request = await stack.pending(run := await stack.start("A1"))
    await stack.stop_worker()
    last_event = await stack.ledger.events.last_id()

    fine = "Checked 1 open run and 1 waiting call. Nothing would be lost.\n"
    assert await preflight(stack, RENAMED) == fine
    assert await preflight(stack, RENAMED, rules=[{"tool": "pay_back", "effect": "ask"}]) == fine
    asked = await preflight(stack, RENAMED, rules=[STRICTER])
    assert "Would be asked again: 1" in asked and asked.endswith(fine)
    deny = [{"tool": "refund", "effect": "deny", "reason": "Frozen"}]
    for code, options, cause, remedy in [
        (SAME.replace("refund", "pay"), {}, "has no tool refund", '@tool(aliases=["refund"])'),
        (SAME.replace("float", "float, why: str"), {}, "why: Field required", "a default"),
        (
            SAME.replace("float", "int"),
            {},
            "amount: the tool would get another type",
            "as they were",
        ),
        (SAME, {"name": "helpdesk"}, "The agent 'support' is gone", "Keep it"),
        (RENAMED, {"rules": deny}, "The config would deny it. Frozen", "reject the request"),
    ]:
        said = await preflight(stack, code, status=1, **options)
        assert all(
            each in said for each in ("Would be lost: 1", run, request["id"], cause, remedy)
        ), said
    assert await stack.ledger.events.last_id() == last_event
    assert (await stack.request(request))["cannot_run"] is None


async def test_preflight_reports_a_run_whose_history_does_not_replay(
    sayso, versions, preflight, monkeypatch
):
    stack = await sayso(versions.old)
    await stack.pending(run := await stack.start("A1"))
    await stack.stop_worker()
    monkeypatch.setattr(command, "replayed", partial(replayed, workflows=[DeliverNotice]))
    said = await preflight(stack, SAME, status=1)
    assert "Its workflow does not replay" in said and run in said


async def test_preflight_of_one_teams_file_tries_other_teams_calls_on_the_policy_alone(
    sayso, versions, workers, preflight
):
    stack = await sayso(versions.old, agents={"billing": {"task_queue": uuid.uuid4().hex}})
    await stack.pending(await stack.start("A1"))
    await stack.stop_worker()
    await workers.start(stack, agent(versions.new.tools.values(), name="billing"))
    await stack.pending(await stack.start("A2", agent="billing"))
    said = await preflight(stack, SAME)
    assert "2 waiting calls" in said and "the tools of billing were not checked" in said
    assert said.endswith("Nothing would be lost.\n")
    assert "Nothing would be lost" in await preflight(stack, RENAMED, name="billing")
    deny = [{"agent": "billing", "tool": "refund", "effect": "deny"}]
    assert "1 would be lost" in await preflight(stack, SAME, status=1, rules=deny)
