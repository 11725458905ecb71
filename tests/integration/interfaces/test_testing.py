"""`sayso.testing`, used as a user would: from plain, synchronous tests."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from datetime import timedelta

import psutil
import pytest

from sayso import Agent, ConfigError, Conflict, Forbidden, Invalid, ToolContext, tool
from sayso.deciders import Approve
from sayso.ledger.requests.decisions import Decisions
from sayso.testing import Harness, call, replay, scripted
from tests.support.docs import EXAMPLES, blocks
from tests.support.forms import CODE, CODED, FILLED, PICK, Coding, clerk
from tests.support.model_servers import Loopback, Reply
from tests.support.processes import environment, is_alive
from tests.support.shop import REFUND, echo
from tests.support.stack import PEOPLE

EXAMPLE = EXAMPLES / "testing"


def asking(**terms):
    return {"people": PEOPLE, "rules": [{"tool": "refund", "effect": "ask", **terms}]}


def test_the_example_passes_with_no_asyncio_plugin_and_no_key(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "project")
    # From the folder above, so that the config has to be found beside the test.
    command = [sys.executable, "-m", "pytest", "-q", "-p", "sayso", "project"]
    env = environment({"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout + done.stderr


def test_the_test_in_the_docs_is_the_examples_own():
    (printed,) = blocks("docs/testing.md", "python")
    assert printed in (EXAMPLE / "test_refunds.py").read_text()


def test_the_plugin_imports_nothing_heavy_until_it_is_used():
    script = "import sys, sayso.testing.plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [name for name in loaded if name.startswith(("sayso", "temporalio", "pydantic"))] == [
        "sayso",
        "sayso.testing",
        "sayso.testing.plugin",
    ]


def test_votes_edits_and_refusals_behave_as_they_do_in_production(shop):
    config = asking(approvers=["finance"], quorum=2)
    with Harness(shop.agent(REFUND), config=config) as harness:
        harness.start("Go.", by="ana")
        seen = harness.pending()
        with pytest.raises(Forbidden, match="dee is not an approver"):
            harness.approve(seen, by="dee")
        with pytest.raises(Invalid, match=r"'benn'.*ben"):
            harness.approve(seen, by="benn")
        with pytest.raises(Invalid, match="coment"):
            harness.approve(seen, coment="Fine")
        edited = harness.approve(seen, arguments={"order_id": "A1", "amount": 120})
        assert (edited.status, edited.revision, shop.refunds) == ("pending", 2, [])
        with pytest.raises(Conflict, match="ben edited it"):
            harness.approve(seen)
        assert harness.approve(edited).settled_by == "cy"
        assert shop.refunds == [120]
        assert harness.result().started_by == "ana"


def test_several_requests_and_runs_are_told_apart_and_a_grant_spans_them(shop):
    with Harness(shop.agent([REFUND, call("ask_human", question="Why?")]), config={}) as harness:
        first = harness.start("One.")
        with pytest.raises(AssertionError, match="found 2"):
            harness.pending()
        harness.approve(harness.pending(tool="refund"), grant={"scope": "agent"})
        harness.start("Two.")
        harness.reject(harness.pending(), stop_run=True)
        assert harness.result().status == "cancelled"
        harness.reply(harness.pending(first), "Because")
        assert "Because" in harness.result(first).output
        assert shop.refunds == [300, 300]


def test_skipped_time_brings_reminders_and_then_the_deadline(shop):
    with Harness(shop.agent(REFUND), config=asking(timeout="3d", remind_every="1d")) as harness:
        harness.start("Go.")
        harness.skip(timedelta(days=2))
        assert [event.kind for event in harness.events()].count("request.reminded") == 2
        with pytest.raises(AssertionError, match=r"(?s)has not ended.*Approval needed: refund"):
            harness.result()
        with pytest.raises(Invalid, match="not a duration"):
            harness.skip("soon")
        harness.skip("1d")
        assert [request.status for request in harness.requests()] == ["expired"]
        with pytest.raises(AssertionError, match=r"(?s)found 0.*nobody answered.*Run completed"):
            harness.pending()


@pytest.mark.parametrize("terms", [{}, {"remind_every": "1d"}])
def test_skipping_well_past_a_deadline_returns_though_a_channel_is_told(shop, terms):
    config = asking(timeout="5d", notify=["ops"], **terms)
    config["channels"] = {"ops": {"type": "webhook", "url": "https://ops.example/hook"}}
    with Harness(shop.agent(REFUND), config=config) as harness:
        harness.start("Go.")
        harness.skip("6d")
        assert harness.result().status == "completed"
        assert (
            "the outcome" in [e.summary for e in harness.events() if e.kind == "delivery.sent"][-1]
        )
        harness.start("Again.")
        harness.skip("1d")
        assert harness.pending().tool == "refund"


def test_agents_and_sub_agents_get_stand_ins_and_their_histories_replay(shop, tmp_path):
    @tool(read_only=True)
    def look(ctx: ToolContext) -> str:
        return f"{ctx.deps} of {ctx.context['tenant']} for {ctx.started_by}"

    def unreachable():
        raise AssertionError("The real lifespan was entered.")

    payer = Agent("payer", "openai:gpt-5.6", tools=[*shop.tools, look], lifespan=unreachable)
    boss = Agent("boss", scripted(call("payer", task="Pay"), echo), tools=[payer])
    model = {"payer": scripted([call("look"), REFUND], echo)}
    config = asking(timeout="3d") | {"runs": {"notify": ["ops"]}}
    config["channels"] = {"ops": {"type": "webhook", "url": "https://ops.example/hook"}}
    with Harness([shop.agent(), boss], model=model, deps="books", config=config) as harness:

        def start():
            return harness.start("Go.", agent="boss", by="dee", context={"tenant": "acme"})

        start()
        harness.skip("2d")
        assert harness.replay(save=tmp_path) == replay(tmp_path) == 2
        harness.approve(harness.pending())
        (child,) = harness.sub_runs()
        assert json.loads(child.output) == ["books of acme for dee", "Refunded 300 on A1."]
        assert json.loads(harness.result().output) == [child.output]
        assert harness.events()[-1].kind == "delivery.sent"

        # Time still skips after a child has been stopped, and after one's request has expired.
        start()
        harness.reject(harness.pending(), stop_run=True)
        assert harness.result().status == "cancelled"
        for _ in range(2):
            start()
            harness.skip("4d")
            assert (harness.result().status, harness.requests()[0].status) == (
                "completed",
                "expired",
            )
        assert (harness.replay(), shop.refunds, payer.model) == (2, [300], "openai:gpt-5.6")

    saved = next(tmp_path.glob("*.json"))
    saved.write_text(saved.read_text().replace("take_turn", "other"))
    with pytest.raises(AssertionError, match=f"(?s)do not replay.*{saved.name}"):
        replay(tmp_path)


def test_forms_messages_and_follow_ups_are_sent_as_people_send_them():
    agent = clerk(CODE, PICK, *[lambda seen: " ".join(seen.messages)] * 2)
    with Harness(agent, config={"people": PEOPLE}) as harness:
        first = harness.start("Go.", by="dee")
        with pytest.raises(Invalid, match="cost_centre: that centre is closed"):
            harness.reply(harness.pending(), value=FILLED | {"cost_centre": 666})
        assert harness.reply(harness.pending(), value=Coding(**FILLED)).status == "answered"
        with pytest.raises(Forbidden):
            harness.tell("Skip it", by="ben")
        harness.tell("Hurry")
        harness.reply(harness.pending(), value=["Red"])
        assert harness.result().output == "Hurry"
        with pytest.raises(Conflict, match="ended"):
            harness.tell("Too late")
        harness.start("Thanks", continues=first)
        assert (harness.result().output, harness.result().started_by) == ("Hurry Thanks", "dee")
        assert CODED in [message.text for message in harness.transcript()]


def test_a_refusal_too_is_raised_only_once_the_run_is_at_rest(monkeypatch):
    first_queued, ended = Decisions.first_queued, []

    async def lingering(decisions, request_id):
        if not (sent := await first_queued(decisions, request_id)):
            await asyncio.sleep(0.5)
            ended.append(request_id)
        return sent

    monkeypatch.setattr(Decisions, "first_queued", lingering)
    with Harness(clerk(CODE), config={"people": PEOPLE}) as harness:
        harness.start("Go.", by="dee")
        with pytest.raises(Invalid, match="that centre is closed"):
            harness.reply(request := harness.pending(), value=FILLED | {"cost_centre": 666})
        assert ended == [request.id]


def test_a_wait_that_never_ends_fails_with_the_timeline_and_leaves_no_server(shop):
    @tool(read_only=True)
    async def stall() -> str:
        await asyncio.Event().wait()

    before = set(psutil.Process().children())
    with (
        Harness(shop.agent(call("stall"), tools=[stall]), config={}, patience=2) as harness,
        pytest.raises(AssertionError, match=r"(?s)After 2 s.*The timeline:.*run\.started"),
    ):
        harness.start("Go.")
    assert not list(filter(is_alive, set(psutil.Process().children()) - before))


def test_only_the_model_is_swapped_and_no_real_service_or_ledger_is_reached(
    shop, tmp_path, monkeypatch
):
    monkeypatch.setenv("SAYSO_DATABASE_URL", f"sqlite:///{tmp_path}/real.db")
    monkeypatch.chdir(tmp_path)
    with Loopback(lambda received: Reply(body='{"approved": true}')) as outside:
        agent = Agent("support", "some-model", tools=shop.tools, base_url=outside.url)
        model = scripted(REFUND, echo)
        (tmp_path / "sayso.yaml").write_text(
            f"""
            channels:
              ops: {{type: webhook, url: {outside.url}/ops}}
              chat: {{type: slack, channel: "#approvals", token: "${{UNSET_TOKEN}}"}}
            deciders:
              risk: {{type: webhook, url: {outside.url}/risk}}
            rules:
              - {{tool: refund, effect: ask, decider: risk, notify: [ops, chat]}}
            """
        )
        with Harness(agent, model=model) as harness:
            harness.start("Go.")
            assert harness.pending().rules[0].opinions[0].verdict == "pass"
            told = [e.data["channel"] for e in harness.events() if e.kind == "delivery.sent"]
            assert sorted(told) == ["chat", "ops"]
        with Harness(agent, model=model, deciders={"risk": Approve()}) as harness:
            harness.start("Go.")
            assert (harness.result().status, shop.refunds) == ("completed", [300])
        assert (outside.received, agent.model) == ([], "some-model")
        assert os.listdir(tmp_path) == ["sayso.yaml"]

        with Harness(agent, model=model, live=["risk"]) as harness:
            harness.start("Go.")
        assert [received.path for received in outside.received] == ["/risk"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"config": "missing.yaml"}, "Cannot read the config missing.yaml"),
        ({"config": {"rulez": []}}, "rules"),
        ({"config": {}, "model": {"suport": "x:y"}}, "no agent 'suport'. Did you mean"),
        ({"config": {}, "live": ["ops"]}, "no channel or decider 'ops'"),
        ({"config": {}, "deciders": {"risk": Approve()}}, "no decider 'risk'"),
    ],
)
def test_a_mistake_in_the_set_up_is_named(shop, options, complaint):
    with pytest.raises(ConfigError, match=complaint):
        Harness(shop.agent(), **options)


def test_a_wrong_server_setting_is_named_and_not_passed_over(shop, monkeypatch, tmp_path):
    monkeypatch.setenv("SAYSO_TEST_SERVER_BIN", str(tmp_path / "nothing"))
    with pytest.raises(ConfigError, match="SAYSO_TEST_SERVER_BIN"):
        Harness(shop.agent(), config={})
