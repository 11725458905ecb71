"""`Gate`, for a Pydantic AI agent in a user's own workflow, on a worker with the sandbox on."""

import asyncio
import os
import sys
import uuid
from dataclasses import dataclass

import pytest
from pydantic_ai import Agent, Tool
from pydantic_ai.capabilities import AbstractCapability, NativeTool
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, TemporalDurability
from pydantic_ai.exceptions import UserError
from pydantic_ai.native_tools import CodeExecutionTool
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import CombinedToolset, ExternalToolset, FunctionToolset
from temporalio.api.enums.v1 import EventType
from temporalio.client import Client, WorkflowFailureError
from temporalio.exceptions import CancelledError
from temporalio.worker import Replayer, Worker

from sayso.agents.scripted import scripted
from sayso.integrations.pydantic_ai import Gate
from tests.support.docs import ROOT
from tests.support.gated_agent import DONE, QUEUE, mail, tools
from tests.support.gated_workflow import Errand
from tests.support.histories import reset
from tests.support.stack import detail, eventually

RULES = [
    {"tool": ["charge", "upsert", "die", "hang", "in_a_child"], "effect": "allow"},
    {"server": "bank", "when": "args.amount > 1000", "effect": "deny", "reason": "Too much"},
]
REFUND = ["refund", {"order_id": "a1", "amount": "300"}]


@pytest.fixture(scope="module")
async def stack(shared_sayso):
    return await shared_sayso(rules=RULES, settings={"task_queue": QUEUE})


@pytest.fixture(scope="module")
async def client(temporal_server):
    client = await Client.connect(temporal_server.address, plugins=[PydanticAIPlugin()])
    async with Worker(client, task_queue="errands", workflows=[Errand]):
        yield client


@pytest.fixture
def start(stack, client):
    DONE.clear()

    async def start(*calls, agent="shop", queue="errands"):
        id = uuid.uuid4().hex
        return await client.start_workflow(Errand.run, args=[agent, calls], id=id, task_queue=queue)

    return start


async def pending(stack, count):
    async def all_of_them():
        found = (await stack.read("/v1/requests", status="pending", wait=5))["items"]
        return len(found) == count and sorted(found, key=lambda each: str(each["arguments"]))

    return await eventually(all_of_them)


async def reported(stack, request=None, **filters):
    """Wait for a call's reported outcome, and return its status and its text."""
    request = request or (await stack.read("/v1/requests", **filters))["items"][0]

    async def outcome():
        found = await stack.request(request)
        return found["call_status"] not in ("waiting", "handed_over") and found

    found = await eventually(outcome, 10)
    return found["call_status"], found["call_result"]


async def replay(handle):
    replayer = Replayer(workflows=[Errand], plugins=[PydanticAIPlugin()])
    await replayer.replay_workflow(await handle.fetch_history())


async def test_two_calls_of_a_turn_get_an_edit_and_a_rejection(stack, start):
    handle = await start(REFUND, ["refund", {"order_id": "B2", "amount": 5, "pin": "hunter2-9"}])
    first, second = sorted(await pending(stack, 2), key=lambda each: each["arguments"]["order_id"])
    shown = {"order_id": "A1", "amount": 300.0, "currency": "EUR"}
    assert shown.items() <= first["arguments"].items()
    assert (first["omitted"], second["arguments"]["pin"]) == (["currency", "pin"], "********")
    about = first["agent"], first["last_words"], first["context"], first["session"]
    assert about == ("shop", "On it.", {"shop": "shop"}, second["session"])
    assert "a1" in first["task"] and "hunter2" not in second["task"]

    await stack.approve(second, arguments=second["arguments"] | {"amount": 4})
    assert await reported(stack, second) == ("succeeded", "Refunded 4 EUR on B2.")
    await stack.reject(first, reason="Too much")
    rejected, edited = await handle.result()
    assert "Rejected by ana, and not run: Too much" in rejected
    assert edited.startswith("A reviewer edited this call") and '"pin": "********"' in edited
    assert edited.endswith("\nRefunded 4 EUR on B2.")
    await replay(handle)
    assert DONE == [("B2", 4, "EUR")]


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"amount": 13}, "amount: it is unlucky"), ({"order_id": "Z9"}, "There is no order Z9.")],
)
async def test_a_bad_edit_runs_nothing(stack, start, change, cause):
    handle = await start(REFUND)
    request = await stack.only_pending()
    shown = request["arguments"]
    assert "amount" in detail(await stack.approve(request, arguments=shown | {"amount": "x"}), 422)
    dropped = {name: value for name, value in shown.items() if name != "currency"}
    assert "currency" in detail(await stack.approve(request, arguments=dropped), 422)

    await stack.approve(request, arguments=shown | change)  # Only Python's validators refuse this.
    (told,) = await handle.result()
    status, text = await reported(stack, request)
    assert (status, cause in told, cause in text, DONE) == ("skipped", True, True, [])


async def test_a_random_default_runs_as_it_was_shown_though_the_wait_is_replayed(
    stack, start, client
):
    async with Worker(client, task_queue="forgets", workflows=[Errand], max_cached_workflows=0):
        handle = await start(["ship", {"to": "Bo", "code": "1234"}], queue="forgets")
        request = await stack.only_pending()
        shown = request["arguments"]
        assert (shown["to"], shown["code"], request["omitted"]) == ("Bo", "********", ["label"])
        await stack.approve(request)
        assert await handle.result() == ['{"shipped":"Bo"}']
    assert list(DONE) == [("Bo", "1234", shown["label"])]


async def test_a_deploy_that_adds_an_optional_parameter_keeps_the_wait(
    stack, start, client, monkeypatch
):
    def refund(order_id: str, amount: float, currency: str = "USD", pin: str = "", note: str = "-"):
        return f"{amount:g} {currency} {note}"

    async with Worker(client, task_queue="deploys", workflows=[Errand], max_cached_workflows=0):
        handle = await start(REFUND, queue="deploys")
        request = await stack.only_pending()
        monkeypatch.setitem(
            tools.tools, "refund", Tool(refund, args_validator=lambda ctx, **_: None)
        )
        await stack.approve(request)
        assert await handle.result() == ["300 EUR -"]


async def test_temporal_retries_only_what_is_read_only_or_idempotent(stack, start):
    handle = await start(["charge", {}], ["look", {}], ["upsert", {}])
    charged, *others = await handle.result()
    assert "The bank hung up" in charged and "may have had its effect" in charged
    assert others == ["It worked."] * 2
    assert sorted(DONE) == ["charge", "look", "look", "upsert", "upsert"]
    status, text = await reported(stack, tool="charge")
    assert (status, "ConnectionError: The bank hung up." in text) == ("failed", True)
    assert await reported(stack, tool="look") == ("succeeded", "It worked.")
    await replay(handle)


async def test_a_tool_may_run_as_a_child_workflow_or_as_workflow_code(stack, start):
    handle = await start(["in_a_child", {}], ["in_the_workflow", {"memo": "Hi"}])
    request = await stack.only_pending()
    assert request["arguments"] == {"memo": "Hi"}
    await stack.approve(request, arguments={"memo": "Bye"})
    failed, edited = await handle.result()
    assert ("The bank hung up" in failed, edited.endswith("\nBye True")) == (True, True)
    assert DONE == ["in_a_child"]


async def test_a_worker_that_dies_inside_a_tool_leaves_an_unknown_outcome(
    stack, start, client, temporal_server, tmp_path
):
    handle = await start(["die", {"log": str(log := tmp_path / "log")}], queue="doomed")
    program = sys.executable, "-m", "tests.support.gated_workflow", temporal_server.address
    env = os.environ | {"MAY_DIE": "1"}
    doomed = await asyncio.create_subprocess_exec(*program, "doomed", cwd=ROOT, env=env)
    assert (await doomed.wait(), log.read_text()) == (1, "Paid\n")
    async with Worker(client, task_queue="doomed", workflows=[Errand]):
        (told,) = await handle.result()
    assert ("Outcome unknown" in told, log.read_text()) == (True, "Paid\n")
    assert (await reported(stack, tool="die"))[0] == "unknown"


async def test_a_worker_that_stops_inside_a_tool_leaves_an_unknown_outcome(stack, start, client):
    async with Worker(client, task_queue="stops", workflows=[Errand], max_cached_workflows=0):
        handle = await start(["hang", {}], queue="stops")
        await eventually(lambda: DONE)
    async with Worker(client, task_queue="stops", workflows=[Errand]):
        (told,) = await handle.result()
    assert ("Outcome unknown" in told, DONE) == (True, ["hang"])


async def test_mcp_and_dynamic_tools_are_checked_and_gated(stack, start):
    calls = [["bank_pay", {"amount": amount}] for amount in (300, 5000, "many")]
    handle = await start(*calls, ["mail", {"to": "Bo"}], agent="remote")
    paying, mailing = await pending(stack, 2)
    assert (paying["server"], paying["arguments"]) == ("bank", {"amount": 300, "memo": "none"})
    assert (mailing["server"], mailing["arguments"]) == (None, {"to": "Bo", "urgent": False})
    await stack.approve(paying, arguments={"amount": 120, "memo": "none"})
    await reported(stack, paying)
    await stack.approve(mailing)
    paid, denied, invalid, mailed = await handle.result()
    assert ("Paid 120." in paid, "Too much" in denied, mailed) == (True, True, "Sent.")
    assert "Invalid arguments for" in invalid
    assert DONE == [(120, "none"), ("Bo", False)]
    await replay(handle)


async def test_after_a_reset_the_model_reads_the_result_of_the_call_that_was_made(
    stack, start, client
):
    handle = await start(REFUND)
    await stack.approve(request := await stack.only_pending())
    first = await handle.result()
    await reported(stack, request)
    await reset(stack, handle.id, before=EventType.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_STARTED)
    assert await client.get_workflow_handle(handle.id).result() == first
    assert DONE == [("A1", 300, "EUR")]


async def test_a_cancelled_workflow_withdraws_its_request(stack, start):
    handle = await start(REFUND)
    request = await stack.only_pending()
    await handle.cancel()
    assert (await stack.request(request, wait=30))["status"] == "cancelled"
    with pytest.raises(WorkflowFailureError) as failure:
        await handle.result()
    assert isinstance(failure.value.cause, CancelledError)


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        ("misspelt", "lists 'pni' in `secret`, but the agent has no such argument. Did you mean"),
        ("shop", "'in_cents' changes its arguments each time that it validates them"),
    ],
)
async def test_a_mistake_in_the_agent_fails_the_workflow_with_its_cause(start, agent, cause):
    with pytest.raises(WorkflowFailureError) as failure:
        await (await start(["in_cents", {"amount": 3}], agent=agent)).result()
    assert (cause in failure.value.cause.message, DONE) == (True, [])


@dataclass
class AddsATool(AbstractCapability):
    def get_wrapper_toolset(self, toolset):
        return CombinedToolset([toolset, FunctionToolset([mail])])


def gated(*capabilities, gate=Gate, **options):
    capabilities = [gate(), TemporalDurability(), *capabilities]
    return Agent(scripted("Done."), name="a", capabilities=capabilities, **options)


class GateForAnywhere(Gate):
    async def before_run(self, ctx):
        pass


@pytest.mark.parametrize(
    ("capabilities", "toolsets", "cause"),
    [
        ([NativeTool(lambda ctx: CodeExecutionTool())], [], "'code_execution' is run by the model"),
        ([AddsATool()], [], "'mail' is added by another capability's wrapper toolset"),
        ([], [ExternalToolset([ToolDefinition(name="click")])], "'click' is external"),
    ],
)
async def test_a_tool_that_cannot_be_gated_is_refused_before_the_model_is_asked(
    capabilities, toolsets, cause
):
    with pytest.raises(UserError, match=cause):
        await gated(*capabilities, gate=GateForAnywhere, toolsets=toolsets).run("Go.")


async def test_an_agent_that_could_get_round_the_gate_is_refused_at_once():
    with pytest.raises(UserError, match="'code_execution' is run by the model's provider"):
        gated(NativeTool(CodeExecutionTool()))
    with pytest.raises(UserError, match="requires `TemporalDurability`"):
        Agent(scripted("Done."), capabilities=[Gate()])
    with pytest.raises(UserError, match="only in a Temporal workflow"):
        await gated().run("Go.")
