"""Runs that Temporal starts, with the workflow's public input."""

import json
import uuid
from datetime import timedelta

from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleIntervalSpec,
    ScheduleSpec,
)

from sayso import Agent
from sayso.agents.scripted import scripted
from tests.support.docs import blocks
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
    stack = await sayso(Agent("a", scripted("Hi."), tools=[Agent("below", scripted("Hi."))]))
    good = {"agent": "a", "input": "Go"}
    cases = [
        ([], "it has no input"),
        (["Go"], "it must be a JSON object"),
        ([{"agent": "a"}], "input: Field required"),
        ([good | {"contxt": {}}], "contxt: Extra inputs"),
        ([good | {"context": [1]}], "context: Input should be"),
        ([good | {"context": {"a": "x" * 17_000}}], "over the limit of 16 KiB"),
        ([good | {"started_by": "benn"}], "Did you mean 'ben'?"),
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
