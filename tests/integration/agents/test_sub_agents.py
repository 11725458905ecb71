"""Agents as tools: one gate for all of them, and no child that outlives its parent."""

import asyncio
import uuid

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import Client
from temporalio.service import RPCError

from sayso import Agent, ToolContext, tool
from sayso.agents.scripted import call, scripted
from sayso.ledger.calls.claims import Claims
from sayso.replay import replayed
from sayso.runtime.jobs.reconciler import Reconciler
from sayso.runtime.temporal.payloads import CONVERTER
from tests.support.flag import Flag
from tests.support.histories import closed, executions
from tests.support.servers import PROMPT_TIMERS, TemporalServer
from tests.support.shop import REFUND, echo, told
from tests.support.stack import eventually

DELEGATE = call("payer", task="Refund A1")
FINANCE = {"name": "money", "tool": "refund", "effect": "ask", "approvers": ["finance"]}


def first_result(seen):
    return seen.results[0]


def team(shop, *turns, below=(REFUND,), tools=(), **options):
    payer = Agent("payer", scripted(*below, first_result), tools=[*shop.tools, *tools])
    return shop.agent(*turns or [DELEGATE], tools=[payer], name="boss", **options)


def three_levels(shop):
    middle = team(shop)
    return Agent("top", scripted(call("boss", task="See to it"), echo), tools=[middle])


@pytest.fixture(scope="module")
async def short_histories(tmp_path_factory):
    config = PROMPT_TIMERS | {"limit.historyCount.suggestContinueAsNew": 25}
    with TemporalServer(tmp_path_factory.mktemp("temporal"), dynamic_config=config) as server:
        yield await Client.connect(server.address, data_converter=CONVERTER)


async def described(stack, run):
    return await stack.temporal.get_workflow_handle(run).describe()


async def started_its_child(stack, run):
    """Return the parent's history, once it has noted that its child has begun."""

    async def events():
        found = (await stack.temporal.get_workflow_handle(run).fetch_history()).events
        began = any(e.HasField("child_workflow_execution_started_event_attributes") for e in found)
        return began and found[-1].HasField("workflow_task_completed_event_attributes") and found

    return await eventually(events)


async def reset(stack, run, task):
    """Back to just before the workflow task with this index."""
    events = (await stack.temporal.get_workflow_handle(run).fetch_history()).events
    done = [e for e in events if e.HasField("workflow_task_completed_event_attributes")]
    await stack.temporal.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace="default",
            workflow_execution=WorkflowExecution(workflow_id=run),
            workflow_task_finish_event_id=done[task].event_id,
            request_id=str(uuid.uuid4()),
        )
    )


async def test_a_child_asks_for_itself_and_its_parent_shows_that(sayso, shop, database_url):
    @tool(read_only=True)
    def whose(ctx: ToolContext) -> str:
        return f"{ctx.context['tenant']} {ctx.started_by}"

    agent = team(shop, below=[call("whose"), lambda seen: [seen.results[0], REFUND]], tools=[whose])
    stack = await sayso(agent, rules=[FINANCE], database_url=database_url)
    run = await stack.start(by="backend", on_behalf_of="dee", context={"tenant": "acme"})
    page = await stack.read("/v1/requests", "dee", run_id=run, status="pending", wait=50)
    (request,) = page["items"]
    about = [request[key] for key in ("agent", "above", "task", "last_words", "started_by")]
    assert about == ["payer", ["boss"], "Refund A1", "acme dee", "dee"]
    (child,) = (await stack.read("/v1/runs", "backend", parent_id=run))["items"]
    assert (child["id"], child["parent_id"]) == (request["run_id"], run)
    assert child["context"] == {"tenant": "acme"}
    assert len((await stack.read("/v1/runs", status="waiting"))["items"]) == 2
    assert (await described(stack, child["id"])).parent_id == run
    assert (await stack.get(f"/v1/runs/{run}", "ben")).status_code == 404

    refused = await stack.post("/v1/runs", agent="payer", input="Go round the boss")
    assert "served only as a sub-agent" in refused.json()["detail"]

    await stack.approve(request, "ben")
    parent, child = await stack.ended(run), await stack.ended(child["id"])
    assert (told(parent), shop.refunds) == (["Refunded 300 on A1."], [300])
    assert (parent["usage"]["requests"], child["usage"]["requests"]) == (5, 3)
    assert parent["usage"]["output_tokens"] > child["usage"]["output_tokens"] > 0


async def test_ask_and_deny_rules_reach_down_and_allow_rules_do_not(sayso, shop):
    rules = [
        {"name": "trusted", "agent": "top", "tool": "refund", "effect": "allow"},
        {"name": "quiet", "agent": "top", "tool": "send_confirmation", "effect": "deny"},
        {"name": "watched", "agent": "top", "tool": "payer", "effect": "ask"},
    ]
    middle = team(shop, below=[[call("send_confirmation", text="Hi"), REFUND]])
    top = Agent("top", scripted(call("boss", task="See to it"), echo), tools=[middle])
    stack = await sayso(top, rules=rules)
    run = await stack.start()
    delegation = await stack.pending(run, tool="payer")
    assert len((await stack.read("/v1/runs"))["items"]) == 2
    await stack.approve(delegation, arguments={"task": "Refund half"})
    request = await stack.pending(run, tool="refund")
    assert (request["task"], request["above"]) == ("Refund half", ["top", "boss"])
    assert [rule["name"] for rule in request["rules"]] == ["default"]
    assert (await stack.request(delegation))["call_status"] == "running"
    await stack.reject(request)
    assert "Denied by rule 'quiet'" in (await stack.ended(run))["output"]
    assert (shop.refunds, shop.sent) == ([], [])


async def test_children_run_side_by_side_and_a_failure_is_an_error_to_the_parent(sayso, shop):
    payer = team(shop).tools["payer"]
    turn = [DELEGATE, call("broken", task="Try"), DELEGATE, DELEGATE]
    boss = Agent("boss", scripted(turn, echo), tools=[payer, Agent("broken", scripted())])
    stack = await sayso(boss)
    run = await stack.start()

    async def all_wait():
        page = await stack.read("/v1/requests", run_id=run, status="pending")
        return len(page["items"]) == 3 and page["items"]

    approved, cancelled, terminated = await eventually(all_wait)
    await stack.approve(approved)
    await stack.post(f"/v1/runs/{cancelled['run_id']}/cancel")
    await stack.temporal.get_workflow_handle(terminated["run_id"]).terminate()
    await Reconciler(stack.runtime).compare()
    results = sorted(result[:48] for result in told(await stack.ended(run)))
    assert results == [
        "Refunded 300 on A1.",
        "The run of broken failed: The scripted model has",
        "The run of payer was cancelled by ana. Whatever ",
        "The run of payer was cancelled: its workflow end",
    ]


async def test_a_child_stops_at_its_parents_token_limit(sayso, shop):
    looks = [call("find_order", order_id="A1")] * 20
    stack = await sayso(team(shop, below=looks, token_limit=60))
    run = await stack.ended(await stack.start(), "failed")
    (child,) = (await stack.read("/v1/runs", parent_id=run["id"]))["items"]
    assert "boss has used" in child["error"] and child["error"] == run["error"]
    assert child["usage"]["requests"] < 10


async def test_a_rejection_that_stops_a_child_stops_the_runs_above_it(sayso, shop):
    stack = await sayso(three_levels(shop))
    run = await stack.start()
    request = await stack.pending(run)
    await stack.reject(request, reason="Fraud", stop_run=True)
    ended = await stack.ended(run, "cancelled")
    assert ended["error"] == f"stopped because request {request['id']} was rejected by ana: Fraud"
    assert ended["usage"]["requests"] == 3


@pytest.mark.parametrize("how", ["api", "temporal", "api with no worker", "terminate"])
async def test_no_child_outlives_its_parent_and_a_late_approval_runs_nothing(sayso, shop, how):
    stack = await sayso(three_levels(shop))
    run = await stack.start()
    request = await stack.pending(run)
    handle = stack.temporal.get_workflow_handle(run)
    if how == "api with no worker":
        await stack.stop_worker()
    if how.startswith("api"):
        await stack.post(f"/v1/runs/{run}/cancel")
        assert (await stack.approve(request)).status_code == 409
    else:
        await (handle.terminate() if how == "terminate" else handle.cancel())
        await stack.approve(request)
    if how == "api with no worker":
        await stack.signal(request, "approve", by="ana")
        await stack.start_worker()
    if how == "terminate":
        await Reconciler(stack.runtime).compare()
    await stack.ended(run, "cancelled")
    runs = (await stack.read("/v1/runs"))["items"]
    assert [each["status"] for each in runs] == ["cancelled"] * 3
    assert all(each["error"].startswith("cancelled with the run") for each in runs[:-1]), runs
    assert all(each["ended_at"] <= runs[-1]["ended_at"] for each in runs)
    await asyncio.gather(*(closed(stack, each["id"]) for each in runs))
    assert (await stack.request(request))["call_status"] == "cancelled"
    assert shop.refunds == []


async def test_a_child_whose_parent_is_cancelled_as_it_is_recorded_never_begins(
    sayso, shop, monkeypatch
):
    record = Claims.delegate

    async def record_and_cancel(self, job, *rest):
        child = await record(self, job, *rest)
        await stack.temporal.get_workflow_handle(job.position.run_id).cancel()
        return child

    monkeypatch.setattr(Claims, "delegate", record_and_cancel)
    stack = await sayso(team(shop))
    run = await stack.start()
    await stack.ended(run, "cancelled")
    (child,) = (await stack.read("/v1/runs", parent_id=run))["items"]
    assert (child["status"], child["usage"]["requests"]) == ("cancelled", 0)
    with pytest.raises(RPCError, match="not found"):
        await described(stack, child["id"])


async def test_terminating_reaches_a_child_that_nobody_touches(sayso, shop):
    stack = await sayso(three_levels(shop))
    run = await stack.start()
    request = await stack.pending(run)
    await stack.temporal.get_workflow_handle(run).terminate()
    await Reconciler(stack.runtime).compare()
    await closed(stack, request["run_id"])
    assert (await stack.request(request))["status"] == "cancelled"

    # A reset of the child must not bring it back without its parent.
    await reset(stack, request["run_id"], 0)
    await closed(stack, request["run_id"])
    assert [each["status"] for each in (await stack.read("/v1/runs"))["items"]] == ["cancelled"] * 3


async def test_a_cancelled_parent_waits_for_its_childs_running_tool(sayso, shop):
    began, release = Flag(), Flag()

    @tool(requires_approval=False)
    async def wire() -> str:
        began.set()
        await release.wait()
        return "Wired."

    stack = await sayso(team(shop, below=[call("wire")], tools=[wire]))
    run = await stack.start()
    await began.wait()
    await stack.temporal.get_workflow_handle(run).cancel()
    (child,) = (await stack.read("/v1/runs", parent_id=run))["items"]

    async def is_told():
        workflow = (await described(stack, child["id"])).raw_description
        return workflow.workflow_extended_info.cancel_requested

    await eventually(is_told)
    assert (await stack.read(f"/v1/runs/{run}"))["status"] == "running"
    release.set()
    await stack.ended(run, "cancelled")
    assert (await stack.events(child["id"], "call.succeeded"))[0]["data"]["result"] == "Wired."
    assert await closed(stack, child["id"]) <= await closed(stack, run)


@pytest.mark.parametrize(("which", "task"), [("parent", 0), ("parent", -1), ("child", 0)])
async def test_a_reset_while_a_child_waits_runs_nothing_twice(sayso, shop, which, task):
    stack = await sayso(team(shop, below=[call("send_confirmation", text="Soon"), REFUND]))
    run = await stack.start()
    request = await stack.pending(run)
    await started_its_child(stack, run)
    await reset(stack, run if which == "parent" else request["run_id"], task)
    await stack.approve(request)
    assert told(await stack.ended(run)) == ["Refunded 300 on A1."]

    # Once more, now that all is over.
    await closed(stack, run)
    await reset(stack, run, task)
    await closed(stack, run)
    assert (shop.refunds, shop.sent) == ([300], ["Soon"])
    assert len((await stack.read("/v1/runs"))["items"]) == 2


@pytest.mark.parametrize("then", ["approve", "cancel", "terminate"])
async def test_a_child_waits_on_while_its_parent_continues_as_new(
    sayso, shop, short_histories, then
):
    beside = call("ask_human", question="Anything else?")
    below = [call("send_confirmation", text="Soon"), REFUND]
    stack = await sayso(team(shop, [DELEGATE, beside], below=below), on=short_histories)
    run = await stack.start()
    request = await stack.pending(run, tool="refund")
    question = await stack.pending(run, kind="question")

    async def has_continued_twice():
        await stack.signal(question, "reply", by="stranger", answer=uuid.uuid4().hex)
        return len(await executions(stack.temporal, run)) > 2

    await eventually(has_continued_twice)
    assert (await stack.request(request))["status"] == "pending"
    if then == "approve":
        await stack.reply(question, "No")
        await stack.approve(request)
        assert told(await stack.ended(run)) == ["Refunded 300 on A1.", "No"]
    else:
        await getattr(stack.temporal.get_workflow_handle(run), then)()
        await Reconciler(stack.runtime).compare()
        await stack.ended(run, "cancelled")
        await stack.ended(request["run_id"], "cancelled")
    await asyncio.gather(closed(stack, run), closed(stack, request["run_id"]))
    assert (shop.refunds, shop.sent) == ([300] * (then == "approve"), ["Soon"])

    async def histories():
        for id in (run, request["run_id"]):
            for history in await executions(stack.temporal, id):
                yield id, history

    assert {fault async for _, fault in replayed(histories())} == {None}


async def test_history_grows_by_the_same_amount_with_each_delegation(sayso):
    helper = Agent("helper", scripted("page " * 10_000))
    model = scripted(
        lambda seen: call("helper", task="Read") if seen.step < int(seen.input) else "."
    )
    stack = await sayso(Agent("boss", model, tools=[helper]))

    async def size(delegations):
        run = await stack.start(str(delegations))
        await stack.ended(run)
        await closed(stack, run)
        (history,) = await executions(stack.temporal, run)
        return sum(event.ByteSize() for event in history.events)

    few, many = await asyncio.gather(size(2), size(8))
    assert many < 4.4 * few
