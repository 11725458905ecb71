"""Runs that Temporal starts, with the workflow's public input."""

import json
import uuid
from datetime import timedelta

import pytest
from temporalio.api.enums.v1 import EventType
from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleIntervalSpec,
    ScheduleSpec,
    WorkflowFailureError,
)

from sayso import Agent
from sayso.agents.scripted import scripted
from tests.support.docs import blocks
from tests.support.histories import reset
from tests.support.shop import REFUND
from tests.support.stack import eventually


async def test_a_schedule_starts_runs_with_the_input_that_the_manual_gives(
    sayso, shop, temporal_server
):
    rule = {"tool": "refund", "when": "context.tenant == 'acme'", "effect": "ask"}
    stack = await sayso(shop.agent(REFUND, name="clerk"), rules=[rule | {"self_approval": False}])
    start = json.loads(blocks("docs/runs.md", "json")[-1])
    # A user's own client, which knows nothing of Sayso's types.
    client, id = await Client.connect(temporal_server.address), f"nightly{uuid.uuid4().hex[:6]}"
    action = ScheduleActionStartWorkflow(
        "sayso.run", start, id=id, task_queue=stack.settings.task_queue
    )
    spec = ScheduleSpec(intervals=[ScheduleIntervalSpec(every=timedelta(days=1))])
    schedule = await client.create_schedule(id, Schedule(action, spec), trigger_immediately=True)
    try:
        (request,) = (await stack.read("/v1/requests", status="pending", wait=60))["items"]
    finally:
        await schedule.delete()
    assert request["run_id"].startswith(f"{id}-20")
    assert (request["context"], request["started_by"]) == (start["context"], "ben")
    assert (await stack.approve(request, "ben")).status_code == 403
    await stack.approve(request, "cy")
    assert (await stack.ended(request["run_id"]))["input"] == start["input"]
    result = await client.get_workflow_handle(request["run_id"]).result()
    assert (result["status"], shop.refunds) == ("completed", [300])


async def test_a_bad_input_fails_its_run_with_the_cause(sayso):
    agent = Agent("a", scripted("Hi."), tools=[Agent("below", scripted("Hi."))])
    stack = await sayso(agent, services={"narrow": {"agents": ["other"]}})
    good = {"agent": "a", "input": "Go"}
    cases = [
        ([], "it has no input"),
        (["Go"], "it must be a JSON object"),
        ([{"agent": "a"}], "input: Field required"),
        ([good | {"contxt": {}}], "contxt: Extra inputs"),
        ([good | {"context": [1]}], "context: Input should be"),
        ([good | {"context": {"a": "x" * 17_000}}], "over the limit of 16 KiB"),
        ([good | {"started_by": "benn"}], "Did you mean 'ben'?"),
        ([good | {"started_by": "narrow"}], "narrow may not use the agent 'a'"),
        ([good | {"agent": "below"}], "served only as a sub-agent"),
    ]
    ids = [uuid.uuid4().hex for _ in cases]
    for id, (args, _) in zip(ids, cases, strict=True):
        queue = stack.settings.task_queue
        await stack.temporal.start_workflow("sayso.run", args=args, id=id, task_queue=queue)
    for id, (_, cause) in zip(ids, cases, strict=True):
        await eventually(lambda id=id: stack.ledger.runs.get(id))
        run = await stack.ended(id, "failed")
        assert (cause in run["error"], run["usage"]["requests"]) == (True, 0), run["error"]


async def start_directly(stack, id, body, **options):
    queue = stack.settings.task_queue
    return await stack.temporal.start_workflow(
        "sayso.run", {"agent": "a", "input": "Go"} | body, id=id, task_queue=queue, **options
    )


async def failure_of(handle):
    with pytest.raises(WorkflowFailureError) as failed:
        await handle.result(follow_runs=False)
    return failed.value.cause.message


async def test_a_workflow_that_reuses_an_id_is_refused_and_leaves_the_run_alone(sayso, shop):
    rule = {"tool": "refund", "when": "context.trusted", "effect": "allow"}
    stack = await sayso(shop.agent(REFUND, name="a"), rules=[rule])
    trusted, waits = {"context": {"trusted": True}}, {"context": {"trusted": False}}
    done, failed, terminated = (uuid.uuid4().hex for _ in range(3))
    await (await start_directly(stack, done, trusted)).result()
    await failure_of(await start_directly(stack, failed, trusted | {"started_by": "bne"}))
    handle = await start_directly(stack, terminated, waits)
    await eventually(lambda: stack.ledger.runs.get(terminated))
    request = await stack.pending(terminated)
    await handle.terminate()
    by_api = await stack.start(by="backend", **trusted)
    await stack.temporal.get_workflow_handle(by_api).result()

    again = {done: trusted, failed: waits, terminated: waits, by_api: waits}
    for id, body in again.items():
        cause = await failure_of(await start_directly(stack, id, body))
        assert "an earlier run has its workflow id" in cause
        await stack.event(id, "run.refused")
    statuses = [(await stack.read(f"/v1/runs/{id}"))["status"] for id in again]
    assert statuses == ["completed", "failed", "cancelled", "completed"]
    assert ((await stack.request(request))["status"], shop.refunds) == ("cancelled", [300, 300])


async def test_a_reset_is_not_taken_for_another_start(sayso, shop):
    stack = await sayso(shop.agent(REFUND, name="a"))
    handle = await start_directly(stack, id := uuid.uuid4().hex, {})
    await eventually(lambda: stack.ledger.runs.get(id))
    request = await stack.pending(id)
    await reset(stack, id, before=EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED)
    assert (await stack.temporal.get_workflow_handle(id).describe()).run_id != handle.result_run_id
    await stack.approve(request)
    await stack.ended(id)
    assert shop.refunds == [300]


async def test_a_cron_job_is_refused(sayso):
    stack = await sayso(Agent("a", scripted("Hi.")))
    handle = await start_directly(stack, uuid.uuid4().hex, {}, cron_schedule="@every 1s")
    try:
        await eventually(lambda: stack.ledger.runs.get(handle.id))
        assert "Use a Schedule" in (await stack.ended(handle.id, "failed"))["error"]
    finally:
        await handle.terminate()
