"""Teams that each have their own workers, behind one API."""

import uuid

import pytest

from sayso.agents.scripted import call
from sayso.core.requests import notices
from sayso.core.wire.lanes import base_of
from sayso.testing.histories import check
from tests.support.deploys import agent, obstacle
from tests.support.model_servers import Loopback, Reply
from tests.support.stack import detail, eventually


@pytest.fixture
def queue():
    return f"billing-{uuid.uuid4().hex}"


@pytest.fixture
def billing(versions):
    return agent(versions.old.tools.values(), name="billing")


async def work_of(stack, id):
    """Return the task queues that a workflow's latest execution used, and its highest attempt."""
    events = (await stack.temporal.get_workflow_handle(id).fetch_history()).events
    queues = {events[0].workflow_execution_started_event_attributes.task_queue.name}
    queues |= {e.activity_task_scheduled_event_attributes.task_queue.name for e in events}
    assert not any(e.HasField("activity_task_failed_event_attributes") for e in events)
    attempts = max(e.activity_task_started_event_attributes.attempt for e in events)
    return {base_of(queue) for queue in queues if queue}, attempts


async def test_each_teams_workers_get_only_their_agents_work(
    sayso, versions, workers, queue, billing
):
    with Loopback(lambda received: Reply()) as hook:
        stack = await sayso(
            agents={"billing": {"task_queue": queue}},
            channels={"hook": {"type": "webhook", "url": hook.url}},
            notify=["hook"],
        )
        await stack.stop_worker()
        default, task = stack.settings.task_queue, call("billing", task="S1")
        await workers.start(stack, billing)
        await workers.start(stack, versions.old, agent([billing], task, name="lead"), billing)
        names = ["support", "billing"] * 3 + ["lead"]
        runs = {await stack.start(f"A{n}", agent=name): name for n, name in enumerate(names)}
        for run in runs:
            request = await stack.pending(run)
            await stack.approve(request, arguments=request["arguments"] | {"amount": 5})
            await stack.ended(run)
        follow_up = await stack.start("More.", agent="billing", continues=list(runs)[1])
        await stack.ended(follow_up, "completed")

        assert len(versions.ran) == len(runs)
        for run, name in (runs | {request["run_id"]: "billing", follow_up: "billing"}).items():
            assert await work_of(stack, run) == ({queue if name == "billing" else default}, 1)
        state = await stack.ledger.requests.state(request["id"])
        for notice in notices.due(state.but(status="pending", revision=1, announced=1)):
            await stack.temporal.get_workflow_handle(notice.workflow_id).result()
            assert await work_of(stack, notice.workflow_id) == ({queue}, 1)
        assert (
            f'sayso_task_queue_workers{{task_queue="{queue}"}} 1'
            in (await stack.get("/metrics")).text
        )


async def test_a_team_whose_workers_are_down_keeps_its_agent_and_its_requests_say_so(
    sayso, versions, workers, queue, billing, monkeypatch
):
    monkeypatch.setattr("sayso.activities.survey._SETTLE_SECONDS", 0.2)
    stack = await sayso(versions.old, agents={"billing": {"task_queue": queue}})
    await stack.stop_worker()
    await workers.start(stack, versions.old)
    team = await workers.start(stack, billing)
    request = await stack.pending(await stack.start("A1", agent="billing"))
    await workers.stop(team)
    assert await obstacle(stack, request) == "No worker serves the agent 'billing'."
    await stack.runtime.processes.refresh()
    later = await stack.start("A2", agent="billing")
    await stack.event(later, "run.delayed")
    await workers.start(stack, billing)
    await obstacle(stack, request, present=False)
    await stack.pending(later)


async def test_an_external_request_needs_a_worker_on_the_default_queue(
    sayso, workers, queue, billing
):
    stack = await sayso(agents={"billing": {"task_queue": queue}})
    await stack.stop_worker()
    await workers.start(stack, billing)
    body = {"agent": "outside", "tool": "pay", "arguments": {}}
    assert "No worker" in detail(await stack.post("/v1/requests", "backend", **body), 503)
    await workers.start(stack)
    assert (await stack.post("/v1/requests", "backend", **body)).status_code == 201


@pytest.mark.parametrize("is_deserted", [False, True])
async def test_waiting_runs_follow_their_agent_to_another_queue(
    sayso, versions, workers, queue, billing, is_deserted
):
    stack = await sayso(billing)
    request = await stack.pending(run := await stack.start("A1"))
    await stack.stop_worker()
    stack.config["agents"] = {"billing": {"task_queue": queue}}
    await workers.start(stack, billing)
    handle = stack.temporal.get_workflow_handle(run)

    async def has_moved():
        return (await handle.describe()).task_queue == queue

    await (eventually(has_moved) if is_deserted else workers.start(stack, versions.old))
    await stack.approve(request)
    await stack.ended(run)
    assert (versions.ran, await work_of(stack, run)) == ([("A1", 300)], ({queue}, 1))
    moved_from = (await handle.describe()).raw_description.workflow_execution_info.first_run_id
    first = await stack.temporal.get_workflow_handle(run, run_id=moved_from).fetch_history()
    assert await check(only(run, first)) == 1


async def only(name, history):
    yield name, history


async def test_a_run_that_a_schedule_starts_on_the_default_queue_moves_to_its_team(
    sayso, versions, workers, queue, billing
):
    stack = await sayso(agents={"billing": {"task_queue": queue}})
    await workers.start(stack, billing)
    start, run = {"agent": "billing", "input": "A1"}, uuid.uuid4().hex
    await stack.temporal.start_workflow(
        "sayso.run", start, id=run, task_queue=stack.settings.task_queue
    )
    await stack.approve(await stack.only_pending())
    await stack.ended(run)
    assert (versions.ran, await work_of(stack, run)) == ([("A1", 300)], ({queue}, 1))


async def test_a_worker_for_development_serves_every_team(sayso, versions, queue, billing):
    stack = await sayso(versions.old, billing, agents={"billing": {"task_queue": queue}})
    await stack.pending(run := await stack.start(agent="billing"))
    assert (await stack.temporal.get_workflow_handle(run).describe()).task_queue != queue
