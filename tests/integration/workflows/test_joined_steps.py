"""One activity takes turns, and makes the allowed reads between them."""

import json

from sayso import Agent, tool
from sayso.activities.model import Model
from sayso.agents.models.failures import ModelFailure
from sayso.agents.scripted import call, scripted
from sayso.core.errors import Unavailable
from tests.support.flag import Flag
from tests.support.histories import closed, executions, marks
from tests.support.shop import REFUND
from tests.support.stack import eventually

LOOK = call("find_order", order_id="A1")


async def history_of(stack, run):
    await closed(stack, run)
    (history,) = await executions(stack.temporal, run)
    return history


async def test_reads_add_nothing_to_the_history(sayso, shop):
    stack = await sayso(shop.agent(LOOK, [LOOK, LOOK], LOOK, LOOK, LOOK, LOOK, REFUND))
    await stack.approve(await stack.pending(run := await stack.start()))
    await stack.ended(run)
    history = await history_of(stack, run)
    assert (marks(history)["take_turns"], marks(history)["execute_tool"]) == (2, 1)
    assert len(history.events) <= 35
    assert len(await stack.events(run, "call.succeeded")) == 8


async def test_another_attempt_goes_on_from_the_last_step(sayso, monkeypatch):
    asked, read, take_turn = [], [], Model.take_turn

    @tool(read_only=True)
    def look(page: int) -> int:
        read.append(page)
        return page

    def model(seen):
        asked.append(seen.step)
        return call("look", page=seen.step) if seen.step < 4 else "Done."

    async def fail_once(*arguments):
        if read == [0, 1]:
            read.append("failed")
            raise Unavailable("The ledger gave no answer.")
        return await take_turn(*arguments)

    monkeypatch.setattr(Model, "take_turn", fail_once)
    stack = await sayso(Agent("a", scripted(model), tools=[look]))
    await stack.ended(await stack.start())
    assert (asked, read) == ([0, 1, 2, 3, 4], [0, 1, "failed", 2, 3])


async def test_the_heartbeat_names_the_step_and_a_cancel_stops_the_next(sayso, shop):
    release = Flag()

    @tool(read_only=True)
    async def slow() -> str:
        await release.wait()
        return "Read."

    stack = await sayso(shop.agent(LOOK, call("slow"), LOOK, tools=[slow]))
    handle = stack.temporal.get_workflow_handle(run := await stack.start())

    async def details():
        pending = (await handle.describe()).raw_description.pending_activities
        return [json.loads(p.data) for each in pending for p in each.heartbeat_details.payloads]

    async def names_the_read():
        return [(d["step"], d["doing"]) for d in await details()] == [(1, "reading: slow()")]

    await eventually(names_the_read)
    assert (await stack.post(f"/v1/runs/{run}/cancel")).json()["status"] == "cancelled"
    release.set()
    await closed(stack, run)
    await stack.stop_worker()
    assert (await stack.ended(run, "cancelled"))["usage"]["requests"] == 2


async def test_a_run_whose_model_keeps_failing_says_so_until_its_next_turn(sayso):
    mended = []

    def model(seen):
        if not mended:
            raise ModelFailure("The provider is overloaded.", True)
        return "Done."

    stack = await sayso(Agent("a", scripted(model)))
    await stack.event(run := await stack.start(), "model.retrying")
    (listed,) = (await stack.read("/v1/runs"))["items"]
    assert listed["status"] == "running"
    assert "being retried" in listed["error"] and "overloaded" in listed["error"]
    assert (await stack.read(f"/v1/runs/{run}"))["error"] == listed["error"]
    mended.append(True)
    assert (await stack.ended(run))["error"] is None


def count_turns_read(stack, monkeypatch):
    """Return a list that gains each stored turn that a step reads."""
    from sayso.ledger.runs import turns

    rows, entry = [], turns._entry
    monkeypatch.setattr(turns, "_entry", lambda row: rows.append(row) or entry(row))
    return rows


async def test_a_step_reads_no_earlier_turn_however_long_its_conversation(sayso, shop, monkeypatch):
    def model(seen):
        return str(seen.step) if seen.step % 3 == 2 else LOOK

    stack = await sayso(Agent("a", scripted(model), tools=shop.tools))
    rows, run = count_turns_read(stack, monkeypatch), None
    for _ in range(5):
        ended = await stack.ended(run := await stack.start(continues=run))
    assert (ended["output"], rows) == ("14", [])

    await stack.deploy()  # A worker that has none of it reads it all, once.
    assert (await stack.ended(await stack.start(continues=run)))["output"] == "17"
    assert len(rows) == 15
