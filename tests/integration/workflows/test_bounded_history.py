"""No outage, slow tool, flood of decisions or large input outgrows what Temporal allows."""

import asyncio
import contextlib
import json

import pytest
from temporalio.client import Client

from sayso import tool
from sayso.agents.scripted import call
from sayso.cli.commands.production import histories
from sayso.core.errors import NotFound
from sayso.replay import replayed
from sayso.runtime.jobs.reconciler import Reconciler
from sayso.runtime.temporal.payloads import CONVERTER
from tests.support.flag import Flag
from tests.support.histories import executions, marks, until_asleep
from tests.support.model_servers import Loopback, Reply
from tests.support.servers import PROMPT_TIMERS, Postgres, TemporalServer
from tests.support.shop import REFUND, told
from tests.support.stack import PEOPLE, eventually

LIMIT = 500


@pytest.fixture(scope="module")
async def short_histories(tmp_path_factory):
    """A server that terminates a workflow at a hundredth of the usual number of events."""
    limits = {"suggestContinueAsNew": 40, "warn": 100, "error": LIMIT}
    config = PROMPT_TIMERS | {f"limit.historyCount.{k}": v for k, v in limits.items()}
    with TemporalServer(tmp_path_factory.mktemp("temporal"), dynamic_config=config) as server:
        yield await Client.connect(server.address, data_converter=CONVERTER)


def refunds(count):
    return [call("refund", order_id=f"A{n}", amount=n) for n in range(count)]


async def all_pending(stack, run, count):
    async def find():
        page = await stack.read("/v1/requests", run_id=run, status="pending", limit=200)
        return len(page["items"]) == count and page["items"]

    return await eventually(find, 90)


async def described(stack, run):
    return (await stack.temporal.get_workflow_handle(run).describe()).raw_description


async def test_an_outage_of_the_ledger_adds_a_bounded_history_and_loses_no_wait(
    sayso, shop, short_histories, tmp_path
):
    with Postgres(tmp_path / "postgres") as postgres, Loopback(lambda received: Reply()) as hook:
        stack = await sayso(
            shop.agent(refunds(32)),
            on=short_histories,
            database_url=postgres.new_database(),
            rules=[{"tool": "refund", "effect": "ask", "remind_every": "4s", "notify": ["hook"]}],
            channels={"hook": {"type": "webhook", "url": hook.url}},
        )
        run = await stack.start()
        requests = await all_pending(stack, run, 32)

        async def all_told():
            return len(await stack.events(run, "delivery.sent")) >= 32

        await eventually(all_told)
        await asyncio.to_thread(postgres.stop)

        async def length_at(attempt):
            workflow = await described(stack, run)
            attempts = [each.attempt for each in workflow.pending_activities]
            return (
                max(attempts, default=0) >= attempt
                and workflow.workflow_execution_info.history_length
            )

        async def all_have_woken():
            history = await stack.temporal.get_workflow_handle(run).fetch_history()
            # A workflow that is making way for continue-as-new sleeps until its deadlines instead.
            timers = [event.timer_started_event_attributes for event in history.events]
            reminders = {t.timer_id for t in timers if t.start_to_fire_timeout.seconds < 60} - {""}
            fired = {event.timer_fired_event_attributes.timer_id for event in history.events}
            # It retries `check_call`, or the turn if it had just continued as new.
            return reminders <= fired and await length_at(2)

        await eventually(all_have_woken)
        attempt = (await described(stack, run)).pending_activities[0].attempt
        early = await eventually(lambda: length_at(attempt + 1), 60)
        assert await eventually(lambda: length_at(attempt + 2), 60) == early
        await asyncio.to_thread(postgres.start)

        await stack.event(run, "delivery.sent", "a reminder")
        await stack.approve(requests[0])
        await eventually(lambda: shop.refunds)
        await all_pending(stack, run, 31)
        assert not (await described(stack, run)).workflow_execution_info.HasField("close_time")
        await stack.close()
    assert shop.refunds == [requests[0]["arguments"]["amount"]]


@pytest.mark.parametrize("read_only", [False, True])
async def test_a_slow_tool_runs_once_while_its_siblings_remind_through_many_executions(
    sayso, shop, short_histories, read_only
):
    began, release = [], Flag()

    @tool(requires_approval=False, read_only=read_only)
    async def export() -> str:
        began.append(True)
        await release.wait()
        return "Exported."

    rules = [{"tool": "refund", "effect": "ask", "remind_every": "1s"}]
    agent = shop.agent([call("export"), *refunds(16)], tools=[export])
    stack = await sayso(agent, on=short_histories, rules=rules)
    run = await stack.start()
    requests = await all_pending(stack, run, 16)

    async def outlasted_the_limit():
        return sum(len(each.events) for each in await executions(stack.temporal, run)) > LIMIT

    await eventually(outlasted_the_limit, 90)
    release.set()
    for request in requests:
        await stack.signal(request, "reject", by="ana")
    assert told(await stack.ended(run))[0] == "Exported."
    assert (began, await stack.events(run, "call.doubted")) == ([True], [])


async def test_cancelling_waits_for_a_tool_that_an_earlier_execution_started(
    sayso, shop, short_histories
):
    release = Flag()

    @tool(requires_approval=False)
    async def export() -> str:
        await release.wait()
        return "Exported."

    stack = await sayso(shop.agent(call("export"), tools=[export]), on=short_histories)
    run = await stack.start()
    await stack.event(run, "call.started")
    workflow = stack.temporal.get_workflow_handle(run)
    while len(await executions(stack.temporal, run)) == 1:
        await workflow.signal("approve", "malformed")

    try:
        await workflow.cancel()
        await until_asleep(workflow)
        assert (await stack.read(f"/v1/runs/{run}"))["status"] == "running"
    finally:
        release.set()
    await stack.ended(run, "cancelled")
    assert [e["kind"] for e in await stack.events(run, "call.")][-2:] == [
        "call.started",
        "call.succeeded",
    ]


async def test_a_deciders_rejection_survives_a_workflow_that_is_waiting_to_continue_as_new(
    sayso, shop, short_histories
):
    answer = Flag()
    with Loopback(lambda received: answer.block() or Reply(body='{"approved": false}')) as service:
        rules = [{"tool": "refund", "effect": "ask", "decider": "risk"}]
        deciders = {"risk": {"type": "webhook", "url": service.url}}
        stack = await sayso(shop.agent(REFUND), on=short_histories, rules=rules, deciders=deciders)
        run = await stack.start()
        await eventually(lambda: service.received)
        for count in range(1, 11):
            await stack.temporal.get_workflow_handle(run).signal("approve", "malformed")

            async def refused(count=count):
                return len(await stack.events(run, "decision.refused")) == count

            await eventually(refused)
        answer.set()
        assert "Rejected by risk" in told(await stack.ended(run))[0]
    assert (len(service.received), len(await executions(stack.temporal, run)) > 1) == (1, True)


async def test_a_decision_that_is_sent_again_with_no_worker_up_is_signalled_once(sayso, shop):
    stack = await sayso(shop.agent(REFUND))
    run = await stack.start()
    request = await stack.pending(run)
    await stack.stop_worker()
    await stack.runtime.processes.refresh()
    for _ in range(30):
        assert (await stack.approve(request, decision_id="once")).status_code == 200
    await stack.start_worker()
    await stack.ended(run)
    [history] = await executions(stack.temporal, run)
    assert (marks(history)["approve"], shop.refunds) == (1, [300])
    assert len(await stack.events(run, "run.delayed")) == 1


async def test_copies_of_a_signal_that_reach_the_workflow_are_one_signals_work(sayso, shop):
    stack = await sayso(shop.agent(REFUND))
    run = await stack.start()
    request = await stack.pending(run)
    await stack.stop_worker()
    for _ in range(10):
        copies = [stack.signal(request, "approve", by="ana", decision_id="once") for _ in range(10)]
        await asyncio.gather(*copies)
    await stack.start_worker()
    await stack.ended(run)
    found = marks((await executions(stack.temporal, run))[0])
    assert (found["approve"], found["judge_signals"], shop.refunds) == (100, 1, [300])
    assert not await stack.events(run, "decision.refused")


async def test_signals_that_pile_up_behind_a_decision_are_each_refused_in_a_few_steps(sayso, shop):
    stack = await sayso(shop.agent(REFUND))
    run = await stack.start()
    request = await stack.pending(run)
    await stack.stop_worker()
    for n in range(121):
        await stack.signal(request, "approve", by="ana", decision_id=f"d{n}")
    await stack.start_worker()
    await stack.ended(run)
    found = marks((await executions(stack.temporal, run))[0])
    assert (found["judge_signals"], shop.refunds) == (2, [300])
    assert len(await stack.events(run, "decision.refused")) == 120


async def largest_event(stack, run):
    return max(e.ByteSize() for each in await executions(stack.temporal, run) for e in each.events)


async def test_edits_with_long_comments_stay_out_of_the_history_which_replays(sayso, shop):
    stack = await sayso(
        shop.agent(REFUND), rules=[{"tool": "refund", "effect": "ask", "quorum": 2}]
    )
    run = await stack.start()
    request = await stack.pending(run)
    for revision in range(1, 7):
        edit = {"arguments": {"order_id": "A1", "amount": revision}, "comment": "😀" * 10_000}
        await stack.approve(request, "ben", revision=revision, **edit)
        await stack.pending(run, revision=revision + 1)
    await stack.approve(request, "cy", revision=7)
    await eventually(lambda: shop.refunds, 120)
    await stack.ended(run)
    assert (shop.refunds, await largest_event(stack, run) < 5_000) == ([6], True)
    assert len(json.dumps(await stack.request(request), ensure_ascii=False).encode()) > 200_000

    async def exported():
        yield run, await histories.fetch(stack.runtime.temporal, run)

    assert [fault async for _, fault in replayed(exported())] == [None]


async def test_a_full_turn_under_a_rule_that_names_a_crowd_opens_and_can_be_cancelled(sayso, shop):
    crowd = {
        f"{'long-name-' * 18}{n}": {} for n in range(100)
    }  # As many bytes as 1,000 usual ones.
    rules = [{"tool": "refund", "effect": "ask", "approvers": ["ana", *crowd]}]
    stack = await sayso(shop.agent(refunds(128)), people=PEOPLE | crowd, rules=rules)
    run = await stack.start()
    request = (await all_pending(stack, run, 128))[0]
    await stack.approve(request)
    await eventually(lambda: shop.refunds)
    await stack.post(f"/v1/runs/{run}/cancel")
    await stack.ended(run, "cancelled")
    assert await largest_event(stack, run) < 400_000


@contextlib.contextmanager
def broken(store, method, monkeypatch):
    async def fail(*args, **kwargs):
        raise NotFound("A row is missing.")

    with monkeypatch.context() as patch:
        patch.setattr(store, method, fail)
        yield


@pytest.mark.parametrize("step", ["request", "tool", "agent"])
async def test_a_run_that_cannot_go_on_is_stuck_and_goes_on_once_mended(
    sayso, shop, monkeypatch, step
):
    stack = await sayso(shop.agent(REFUND))
    run = await stack.start()
    request = await stack.pending(run)
    agents = stack.agents
    if step == "agent":
        stack.agents = []
        await stack.deploy()
    ledger, reconciler = stack.worker_runtime.ledger, Reconciler(stack.worker_runtime)

    async def is_stuck():
        await reconciler.compare()
        return (await stack.read(f"/v1/runs/{run}"))["status"] == "stuck"

    where = (ledger.steps, "of_call") if step == "request" else (ledger.claims, "claim")
    with broken(*where, monkeypatch):
        await stack.signal(request, "reject" if step == "request" else "approve", by="ana")
        await eventually(is_stuck, 60)
    if step == "agent":
        stack.agents = agents
        await stack.deploy()
    await stack.ended(run)
    assert shop.refunds == ([] if step == "request" else [300])
