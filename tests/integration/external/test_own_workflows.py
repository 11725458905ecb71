"""Users' own Temporal workflows, on their own worker and task queue."""

import uuid
from contextlib import AsyncExitStack

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.converter import DataConverter
from temporalio.worker import Replayer, Worker

from sayso.config import config_from
from sayso.runtime.live.processes import LiveProcesses
from tests.support.forms import FILLED, Coding
from tests.support.model_servers import Loopback
from tests.support.own_client import Wrapping
from tests.support.own_workflows import Asker
from tests.support.stack import eventually

PAY = {"tool": "pay", "arguments": {"amount": 300, "pin": "hunter2-9"}, "secret": ["pin"]}


@pytest.fixture(scope="module")
async def start(temporal, temporal_server):
    """Starts an `Asker`, with Temporal's default data converter or else Pydantic's."""
    clients = {"default": await Client.connect(temporal_server.address), "pydantic": temporal}
    with_codec = DataConverter(payload_codec=Wrapping())
    clients["codec"] = await Client.connect(temporal_server.address, data_converter=with_codec)
    queues = {name: f"own-{uuid.uuid4().hex}" for name in clients}

    async def start(stack, *requests, converter="default", give_up=0, id=None):
        return await clients[converter].start_workflow(
            Asker.run,
            args=[stack.settings.task_queue, list(requests), give_up],
            id=id or uuid.uuid4().hex,
            task_queue=queues[converter],
        )

    async with AsyncExitStack() as workers:
        for name, client in clients.items():
            worker = Worker(client, task_queue=queues[name], workflows=[Asker])
            await workers.enter_async_context(worker)
        yield start


async def events_of(handle, kind):
    events = (await handle.fetch_history()).events
    return [event for event in events if event.HasField(f"{kind}_event_attributes")]


async def reset(client, handle, task):
    """Back to just before the workflow task with this index."""
    point = (await events_of(handle, "workflow_task_completed"))[task]
    reply = await client.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=handle.id, run_id=handle.run_id),
            workflow_task_finish_event_id=point.event_id,
            request_id=uuid.uuid4().hex,
            reason="test",
        )
    )
    return client.get_workflow_handle(handle.id, run_id=reply.run_id)


async def test_a_workflow_tells_reviewers_why_and_shares_a_session(sayso, start):
    stack = await sayso()
    told = {
        "task": "Pay Bo",
        "preview": "300",
        "context": {"a": 1},
        "facts": {"b": 2},
        "session": "s",
    }
    handle = await start(stack, PAY | told, PAY | told)
    request = await stack.only_pending()
    assert told.items() <= request.items()
    await stack.approve(request, grant={"scope": "run"})
    assert [outcome["status"] for outcome in await handle.result()] == ["approved"] * 2


async def test_a_form_and_several_choices_come_back_as_values(sayso, start):
    stack = await sayso()
    form = {"question": "Code it", "form": Coding.model_json_schema()}
    pick = {"question": "Which?", "choices": ["Red", "Blue"], "multiple": True}
    handle = await start(stack, form, pick)
    request = await stack.only_pending()
    assert (await stack.reply(request, None, value={"account": "Travel"})).status_code == 422
    await stack.reply(request, None, value=FILLED)
    await stack.reply(await stack.only_pending(), None, value=["blue"])
    coded, picked = await handle.result()
    assert (FILLED.items() <= coded["value"].items(), picked["value"]) == (True, ["Blue"])


@pytest.mark.parametrize("converter", ["default", "pydantic"])
async def test_each_ending_comes_back_typed_and_replays(sayso, start, converter):
    rules = [{"tool": "look", "effect": "allow"}, {"tool": "purge", "effect": "deny"}]
    stack = await sayso(rules=rules)
    question = {"question": "Which?", "choices": ["Red", "Blue"]}
    rest = [{"tool": "look"}, {"tool": "purge"}, {**PAY, "timeout": 0.05}]
    handle = await start(stack, PAY, PAY, question, *rest, converter=converter)

    request = await stack.only_pending()
    assert (request["agent"], request["arguments"]["pin"]) == ("Asker", "********")
    await stack.approve(request, by="ben", arguments={**request["arguments"], "amount": 120})
    assert (await stack.post(f"/v1/requests/{request['id']}/claim")).status_code == 403
    await stack.reject(await stack.only_pending(), reason="Once is enough")
    await stack.reply(await stack.only_pending(), "blue")

    outcomes = await handle.result()
    assert [(outcome["status"], outcome["true"]) for outcome in outcomes] == [
        ("approved", True),
        ("rejected", False),
        ("answered", True),
        ("approved", True),
        ("denied", False),
        ("expired", False),
    ]
    edited, rejected, answered, *_ = outcomes
    assert edited["arguments"] == {"amount": 120, "pin": "hunter2-9"}
    assert (edited["edited"], edited["approved_by"]) == (True, ["ben"])
    assert (rejected["arguments"], answered["answer"]) == ({}, "Blue")
    assert "Once is enough" in rejected["message"]
    await Replayer(workflows=[Asker]).replay_workflow(await handle.fetch_history())


@pytest.mark.parametrize("way", ["cancel", "terminate", "give up"])
async def test_leaving_the_wait_withdraws_the_request(sayso, start, way):
    stack = await sayso()
    handle = await start(stack, PAY, give_up=1.5 if way == "give up" else 0)
    (request,) = (await stack.read("/v1/requests", wait=30))["items"]
    if way != "give up":
        await getattr(handle, way)()
    assert (await stack.request(request, wait=30))["status"] == "cancelled"
    expected = {"cancel": "CANCELED", "terminate": "TERMINATED", "give up": "RUNNING"}[way]

    async def has_status():
        return (await handle.describe()).status == WorkflowExecutionStatus[expected]

    await eventually(has_status)


@pytest.mark.parametrize("task", [0, 1], ids=["before asking", "during the wait"])
async def test_a_reset_keeps_the_wait_and_its_votes(sayso, start, temporal, task):
    stack = await sayso(rules=[{"tool": "pay", "effect": "ask", "quorum": 2}])
    handle = await start(stack, PAY)
    request = await stack.only_pending()
    await stack.approve(request, by="ben")
    handle = await reset(temporal, handle, task)
    child = temporal.get_workflow_handle(f"request/{request['id']}")

    async def taken_up():
        return (await child.describe()).parent_run_id == handle.run_id

    await eventually(taken_up, 10)
    await stack.approve(request, by="cy")
    (outcome,) = await handle.result()
    assert (outcome["status"], outcome["approved_by"]) == ("approved", ["ben", "cy"])
    await Replayer(workflows=[Asker]).replay_workflow(await handle.fetch_history())


async def test_no_reset_spends_an_approval_twice(sayso, start, temporal):
    stack = await sayso()
    handle = await start(stack, PAY)
    request = await stack.only_pending()
    await stack.approve(request)
    assert (await handle.result())[0]["status"] == "approved"

    first = temporal.get_workflow_handle(handle.id, run_id=handle.first_execution_run_id)
    for task in reversed(range(len(await events_of(first, "workflow_task_completed")))):
        (again,) = await (await reset(temporal, first, task)).result()
        assert (task, again["status"], again["request_id"]) == (task, "spent", request["id"])

    await start(stack, PAY, id=handle.id)
    assert (await stack.only_pending())["id"] != request["id"]


async def test_a_deny_rule_added_during_the_wait_wins(sayso, start):
    stack = await sayso()
    handle = await start(stack, PAY)
    request = await stack.only_pending()
    stricter = config_from({"rules": [{"tool": "pay", "effect": "deny", "reason": "Frozen"}]})
    async with LiveProcesses(stack.ledger, stricter.policy).joined("api"):
        await stack.approve(request)
        (outcome,) = await handle.result()
    assert (outcome["status"], outcome["arguments"]) == ("denied", {})
    assert "Frozen" in outcome["message"]


async def test_a_silent_channel_delays_no_outcome_and_a_silent_decider_no_rejection(sayso, start):
    with Loopback(lambda received: None) as silent:
        stack = await sayso(
            channels={"hook": {"type": "webhook", "url": f"{silent.url}/hook"}},
            deciders={"slow": {"type": "webhook", "url": f"{silent.url}/slow", "timeout": 600}},
            rules=[
                {"tool": "pay", "effect": "ask", "notify": ["hook"]},
                {"tool": "send", "effect": "ask", "decider": "slow"},
            ],
        )
        handle = await start(stack, PAY, {"tool": "send"})
        for path, decide in (("/hook", stack.approve), ("/slow", stack.reject)):
            await eventually(lambda path=path: path in [r.path for r in silent.received])
            await decide(await stack.only_pending())

        async def ended():
            return (await handle.describe()).status == WorkflowExecutionStatus.COMPLETED

        await eventually(ended, 8)
        assert [outcome["status"] for outcome in await handle.result()] == ["approved", "rejected"]


async def test_bad_input_fails_with_its_cause_and_opens_nothing(sayso, start):
    stack = await sayso()
    for request, cause in [
        ({"question": " "}, "the question is empty"),
        ({**PAY, "arguments": {"amount": float("nan")}}, "not a finite number"),
        ({**PAY, "on_behalf_of": "bem"}, "Did you mean 'ben'"),
    ]:
        with pytest.raises(WorkflowFailureError) as failure:
            await (await start(stack, request)).result()
        assert failure.value.cause.type == "SaysoInvalid"
        assert cause in failure.value.cause.message
    assert (await stack.read("/v1/requests"))["items"] == []


async def test_too_many_secrets_fail_the_call_at_once(sayso, start):
    stack = await sayso()
    handle = await start(stack, {**PAY, "arguments": {"pin": [f"pin{n}" for n in range(1001)]}})
    with pytest.raises(WorkflowFailureError) as raised:
        await handle.result()
    assert "more secrets than the limit of 1,000" in raised.value.cause.message


async def test_a_worker_with_a_codec_is_told_at_once_that_sayso_cannot_read_it(sayso, start):
    handle = await start(await sayso(), PAY, converter="codec")
    with pytest.raises(WorkflowFailureError) as raised:
        await handle.result()
    assert "'binary/wrapped', cannot be read" in raised.value.cause.message
    assert "payload codec" in raised.value.cause.message
