"""Deciders on the gate of a real run."""

import json
import sys
import threading
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from sayso.agents.loading import load_agents
from sayso.agents.scripted import call
from sayso.core.wire.lanes import Lane
from sayso.worker import Capacity
from tests.support.contract import check_delivery
from tests.support.docs import EXAMPLES
from tests.support.model_servers import Loopback, ModelServer, Reply
from tests.support.proposals import verdict
from tests.support.shop import REFUND, told
from tests.support.stack import eventually

EXAMPLE = EXAMPLES / "deciders"
TRIAGE = {"triage": {"type": "judge", "fallback": "people"}}


def rule(name="refunds", **keys):
    return {"name": name, "tool": "refund", "effect": "ask", **keys}


@pytest.fixture
def judge(monkeypatch):
    with ModelServer(verdict()) as server:
        server.use("responses", monkeypatch)
        yield server


async def advised(stack, run_id):
    """The run's pending request, once its deciders have had their say."""

    async def find():
        request = await stack.pending(run_id)
        return any(each["opinions"] for each in request["rules"]) and request

    return await eventually(find)


async def test_a_decider_meets_only_its_own_rule(sayso, shop):
    rules = [rule(decider="auto_approve"), rule("large", approvers=["finance"])]
    stack = await sayso(shop.agent(REFUND), rules=rules)
    run_id = await stack.start()

    request = await advised(stack, run_id)
    assert {r["name"]: r["met"] for r in request["rules"]} == {"refunds": True, "large": False}
    assert shop.refunds == []
    await stack.approve(request, "ben")
    await stack.ended(run_id)
    assert shop.refunds == [300]


async def test_an_unsure_judge_shows_its_reasoning_and_is_asked_again_after_an_edit(
    sayso, shop, judge
):
    def by_amount(seen):
        small = json.loads(seen.input)["arguments"]["amount"] < 200
        return verdict(confidence=0.9 if small else 0.4, reasoning="There is no photo.")

    judge.turns = [by_amount]
    rules = [rule(decider="triage", approvers=["support"]), rule("large", approvers=["finance"])]
    stack = await sayso(shop.agent(REFUND), rules=rules, deciders=TRIAGE)
    run_id = await stack.start()

    request = await advised(stack, run_id)
    [opinion] = [opinion for each in request["rules"] for opinion in each["opinions"]]
    assert (opinion["verdict"], opinion["confidence"]) == ("pass", 0.4)
    assert "There is no photo." in opinion["reason"]
    assert "There is no photo." in (await stack.events(run_id, "decider"))[0]["summary"]

    await stack.approve(request, "ben", arguments={"order_id": "A1", "amount": 120})
    await stack.ended(run_id)
    assert (shop.refunds, len(judge.received)) == ([120], 2)
    opinions = await stack.events(run_id, "decider")
    assert [event["data"]["verdict"] for event in opinions] == ["pass", "approve"]


async def test_a_webhook_sees_no_secret_and_its_malformed_reply_is_recorded(sayso, shop):
    def connect(password: str):
        shop.sent.append(password)

    agent = shop.agent(call("connect", password="hunter22"), tools=[connect])
    with Loopback(lambda _: Reply(200, '{"approved": 1}')) as service:
        deciders = {"risk": {"type": "webhook", "url": service.url}}
        stack = await sayso(agent, rules=[rule(tool="connect", decider="risk")], deciders=deciders)
        run_id = await stack.start()
        [result] = told(await stack.ended(run_id))

    assert "not a verdict" in result
    assert "not a verdict" in (await stack.events(run_id, "decider"))[0]["summary"]
    assert service.received[0].body["arguments"] == {"password": "********"}
    assert "hunter22" not in service.received[0].text
    check_delivery("decider", service.received[0])
    assert shop.sent == []


async def test_a_decider_that_a_person_forestalls_is_neither_asked_nor_cancelled(sayso, shop):
    """Temporal's time-skipping server stalls a workflow that cancels an activity as it ends."""
    may_answer = threading.Event()

    def approve(_):
        may_answer.wait(30)
        return Reply(200, '{"approved": true}')

    agent = shop.agent(REFUND, call("ask_human", question="What now?"))
    with Loopback(approve) as service:
        deciders = {"risk": {"type": "webhook", "url": service.url}}
        stack = await sayso(agent, rules=[rule(decider="risk")], deciders=deciders)
        await stack.stop_worker()
        await stack.start_worker(capacity=Capacity({Lane.GATE: 1}))
        await stack.start()
        await eventually(lambda: service.received)  # This holds the lane's only slot.
        handle = stack.temporal.get_workflow_handle(run_id := await stack.start())

        async def is_due():
            activities = (await handle.describe()).raw_description.pending_activities
            return "review_request" in [each.activity_type.name for each in activities]

        async def is_done():
            return not await is_due()

        await eventually(is_due)
        await stack.reject(await stack.pending(run_id))
        await stack.pending(run_id, kind="question")
        may_answer.set()
        await eventually(is_done)

    assert len(service.received) == 1
    events = (await handle.fetch_history()).events
    assert not any(e.HasField("activity_task_cancel_requested_event_attributes") for e in events)


async def test_no_decider_answers_a_question(sayso, shop):
    agent = shop.agent(call("ask_human", question="Which order?"))
    stack = await sayso(agent, rules=[rule(tool="*", decider="auto_approve")])
    run_id = await stack.start()
    await stack.reply(await stack.pending(run_id, kind="question"), "A1")

    assert "A1" in told(await stack.ended(run_id))[0]
    assert await stack.events(run_id, "decider") == []


async def test_the_example_does_what_its_readme_says(sayso, judge, monkeypatch):
    monkeypatch.chdir(EXAMPLE)
    monkeypatch.setattr(sys, "path", list(sys.path))
    stack = await sayso(*load_agents("agent.py"), **YAML(typ="safe").load(Path("sayso.yaml")))

    async def output(text):
        return (await stack.ended(await stack.start(text)))["output"]

    assert await output("A1 15 The lid is cracked") == "Refunded 15.00 on A1."
    assert "dispute" in await output("B2 15 It never came")
    assert not judge.received
    assert await output("A1 80 It arrived broken") == "Refunded 80.00 on A1."
    large = await advised(stack, await stack.start("A1 900 It arrived broken"))
    assert [each["name"] for each in large["rules"] if not each["met"]] == ["large"]


@pytest.fixture
async def screened(sayso, shop, judge):
    """A judge that rejects refunds over 500, and leaves the rest to people."""

    def by_amount(seen):
        large = json.loads(seen.input)["arguments"]["amount"] > 500
        return verdict("reject", reasoning="Too much.") if large else verdict(confidence=0.1)

    judge.turns = [by_amount]
    agent = shop.agent(lambda seen: call("refund", order_id="A1", amount=seen.input))
    return await sayso(agent, rules=[rule(decider="triage")], deciders=TRIAGE)


@pytest.mark.parametrize(("amount", "settled_by"), [(120, "ben"), (900, "triage")])
async def test_an_editor_who_could_meet_the_rule_still_waits_for_its_decider(
    screened, shop, amount, settled_by
):
    request = await advised(screened, run := await screened.start("300"))
    await screened.approve(request, "ben", arguments={"order_id": "A1", "amount": amount})
    await screened.ended(run)
    assert (await screened.request(request))["settled_by"] == settled_by
    assert shop.refunds == [amount] * (settled_by == "ben")


async def test_a_grant_stands_in_for_its_giver_and_not_for_the_decider(screened, shop):
    request = await advised(screened, run := await screened.start("1"))
    await screened.approve(request, "ben", grant={"scope": "agent"})
    await screened.ended(run)
    assert "Too much." in told(await screened.ended(await screened.start("900")))[0]
    await screened.ended(await screened.start("2"))
    assert shop.refunds == [1, 2]
