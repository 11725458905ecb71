"""Operating from Temporal's side, and watching from outside."""

import asyncio
import csv
import io
import json
import re
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families
from temporalio import workflow
from temporalio.api.sdk.v1 import WorkflowMetadata
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import UnsandboxedWorkflowRunner, Worker
from typer.testing import CliRunner

from sayso.agents.scripted import call
from sayso.cli.main import app
from sayso.core.wire.workflow_inputs import RunInput
from sayso.runtime.jobs.reconciler import Reconciler
from sayso.runtime.temporal.payloads import CONVERTER
from tests.support.docs import text_of
from tests.support.servers import TemporalServer
from tests.support.shop import REFUND
from tests.support.stack import eventually

RULES = [{"name": "money", "tool": "refund", "effect": "ask", "approvers": ["finance"]}]


@pytest.fixture
def temporal_cli(temporal_server):
    async def run(*arguments):
        command = [
            temporal_server.binary,
            "workflow",
            *arguments,
            "--address",
            temporal_server.address,
        ]
        await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)

    return run


async def reconciled(stack, run, status):
    async def check():
        await Reconciler(stack.runtime).compare()
        found = await stack.read(f"/v1/runs/{run}")
        return found["status"] == status and found

    return await eventually(check)


async def test_the_details_give_a_signal_that_works_as_printed(sayso, shop, temporal_cli):
    stack = await sayso(shop.agent(REFUND), rules=RULES)
    run = await stack.start()
    await stack.pending(run)
    handle = stack.temporal.get_workflow_handle(run)
    metadata = await handle.query("__temporal_workflow_metadata", result_type=WorkflowMetadata)
    assert {"approve", "reject", "reply"} < {s.name for s in metadata.definition.signal_definitions}
    assert 'refund(order_id="A1", amount=300.0)' in metadata.current_details
    assert "1 from finance (rule money)" in metadata.current_details

    printed = re.search(r"Signal `approve` with: `(.*)`", metadata.current_details)[1]
    await temporal_cli(
        "signal", "-w", run, "--name", "approve", "--input", printed.replace("YOUR_NAME", "ben")
    )
    await stack.ended(run)
    assert shop.refunds == [300]


async def test_the_documented_queries_find_a_waiting_run_until_it_is_decided(sayso, shop):
    stack = await sayso(shop.agent(REFUND), rules=RULES)
    run = await stack.start()
    request = await stack.pending(run)
    queries = re.findall(
        r"`(ExecutionStatus = 'Running' AND Sayso.*?)`", text_of("docs/operations.md")
    )
    assert len(queries) >= 4

    async def found_by(count):
        mine = (f"WorkflowId = '{run}' AND {query}" for query in queries)
        return sum([(await stack.temporal.count_workflows(query)).count for query in mine]) == count

    await eventually(lambda: found_by(len(queries)))
    await stack.approve(request, "ben")
    await eventually(lambda: found_by(0))


async def test_runs_go_on_where_search_attributes_may_not_be_registered(sayso, shop, tmp_path):
    async def refuse(request):
        raise RPCError("Request unauthorized.", RPCStatusCode.PERMISSION_DENIED, b"")

    with TemporalServer(tmp_path) as server:
        client = await Client.connect(server.address, data_converter=CONVERTER)
        client.operator_service.add_search_attributes = refuse
        stack = await sayso(shop.agent(REFUND), on=client)
        run = await stack.start()
        await stack.approve(await stack.pending(run))
        await stack.ended(run)
        assert (
            "SaysoAgent" not in (await client.get_workflow_handle(run).describe()).search_attributes
        )
        await stack.close()


async def test_the_ledger_follows_a_cancel_or_a_termination(
    sayso, shop, temporal_cli, database_url
):
    stack = await sayso(shop.agent(REFUND), database_url=database_url)
    for verb in ("cancel", "terminate"):
        run = await stack.start()
        request = await stack.pending(run)
        await temporal_cli(verb, "-w", run)
        if verb == "terminate":
            await stack.approve(request)  # The ledger may not know yet.
        assert "Temporal" in (await reconciled(stack, run, "cancelled"))["error"]
        assert (await stack.read("/v1/requests", status="pending"))["items"] == []
        await stack.event(run, "call.cancelled")
    assert shop.refunds == []


async def test_a_worker_finds_a_termination_by_itself_among_many_waits(sayso, shop, monkeypatch):
    monkeypatch.setattr("sayso.runtime.jobs.reconciler._PASS_SECONDS", 0.2)
    monkeypatch.setattr(
        "sayso.ledger.maintenance.orphans.Orphans.open_workflows", lambda *_: asyncio.sleep(0, [])
    )
    stack = await sayso(shop.agent(REFUND))
    request = await stack.pending(await stack.start())
    await stack.temporal.get_workflow_handle(request["run_id"]).terminate()
    assert (await stack.request(request, wait=30))["status"] == "cancelled"


@workflow.defn(name="sayso.run", sandboxed=False)
class BadDeploy:
    @workflow.run
    async def run(self, start: dict) -> None:
        raise RuntimeError("a bug")


async def test_a_run_whose_task_keeps_failing_is_stuck_until_it_is_mended(
    sayso, shop, short_workflow_tasks
):
    stack = await sayso(shop.agent(REFUND))
    queue, runner = stack.settings.task_queue, UnsandboxedWorkflowRunner()
    run, start = f"by-hand-{stack.port}", {"agent": "support", "input": "Go."}
    await stack.temporal.start_workflow("sayso.run", start, id=run, task_queue=queue)
    await eventually(lambda: stack.ledger.runs.get(run))
    request = await stack.pending(run)
    await stack.stop_worker()
    async with Worker(
        stack.temporal, task_queue=queue, workflows=[BadDeploy], workflow_runner=runner
    ):
        await stack.signal(request, "approve", by="ana")
        assert "keeps failing" in (await reconciled(stack, run, "stuck"))["error"]
        assert (await stack.read("/v1/runs", status="waiting"))["items"] == []
    await stack.start_worker()
    assert (await stack.ended(run))["error"] is None
    assert shop.refunds == [300]


async def test_a_run_with_no_workflow_is_stuck_and_ends_only_when_cancelled(sayso, shop):
    stack = await sayso(shop.agent())
    await stack.ledger.runs.create("lost", RunInput(agent="support", input="Go."))
    assert "no workflow" in (await reconciled(stack, "lost", "stuck"))["error"]
    assert (await stack.post("/v1/runs/lost/cancel")).json()["status"] == "cancelled"


async def test_metrics_count_what_the_ledger_holds(sayso, shop, database_url):
    stack = await sayso(shop.agent(REFUND), database_url=database_url)
    runs = [await stack.start() for _ in range(3)]
    requests = [await stack.pending(run) for run in runs]
    await stack.approve(requests[0]), await stack.reject(requests[1])
    await stack.ended(runs[0]), await stack.ended(runs[1])

    families = text_string_to_metric_families((await stack.http.get("/metrics")).text)
    seen = {(s.name[6:], *s.labels.values()): s.value for f in families for s in f.samples}
    assert seen["requests_pending", "approval"] == 1
    assert seen["requests_settled_total", "approval", "rejected"] == 1
    assert seen["calls_ended_total", "succeeded"] == 1
    assert seen["time_to_decide_seconds_bucket", "60"] == seen["time_to_decide_seconds_count",] == 2
    assert 0 < seen["time_to_decide_seconds_sum",] < 120
    assert 0 < seen["oldest_wait_seconds",] < 60
    assert (seen["workers",], seen["policy_versions",]) == (1, 1)


async def test_the_audit_export_has_each_call_and_keeps_cells_as_text(
    sayso, shop, database_url, monkeypatch
):
    monkeypatch.setattr("sayso.ledger.audit.export._BATCH", 2)
    turn = [call("find_order", order_id="A1"), call("=cmd|' /C calc'!A0"), call("007")]
    stack = await sayso(shop.agent(turn, REFUND), rules=RULES, database_url=database_url)
    run = await stack.start(by="dee")
    await stack.approve(await stack.pending(run), "ben", arguments={"order_id": "A1", "amount": 9})
    await stack.ended(run)

    async def export(*flags):
        env = {"SAYSO_DATABASE_URL": database_url}
        result = await asyncio.to_thread(
            CliRunner().invoke, app, ["audit", "export", *flags], env=env
        )
        return result.stdout if result.exit_code == 0 else str(result.exception)

    (record,) = map(json.loads, (await export("--person", "ben")).splitlines())
    assert record["policy_version"] == stack.runtime.config.policy.version
    assert (record["rules"], record["outcome"], record["started_by"]) == (
        ["money"],
        "succeeded",
        "dee",
    )
    assert (record["arguments"]["amount"], record["decisions"][0]["by"]) == (9, "ben")
    assert record["digest"] != record["proposed_digest"]

    today = record["at"][:10]
    rows = csv.DictReader(io.StringIO((await export("--format", "csv", "--until", today))[1:]))
    assert sorted(row["tool"] for row in rows) == [
        "'007",
        "'=cmd|' /C calc'!A0",
        "find_order",
        "refund",
    ]
    assert await export("--since", "2999-01-01") == await export("--agent", "other") == ""
    assert "is not like 2030-01-31" in await export("--since", "01/02/2030")


async def test_a_worker_on_another_ledger_runs_nothing_and_says_why(sayso, shop, tmp_path, caplog):
    stack = await sayso(shop.agent(REFUND), default="allow")
    await stack.stop_worker()
    right = stack.settings
    stack.settings = right.model_copy(update={"data_dir": tmp_path / "forgotten"})
    await stack.start_worker()
    run = await stack.start()
    await eventually(lambda: "belongs in another ledger" in caplog.text)
    assert shop.refunds == []

    stack.settings = right
    await stack.deploy()
    await stack.ended(run)
    assert shop.refunds == [300]


async def test_the_timeline_says_when_a_run_or_a_decision_waits_for_a_worker(sayso, shop):
    stack = await sayso(shop.agent(REFUND))
    request = await stack.pending(served := await stack.start())
    await stack.stop_worker()
    await stack.runtime.processes.refresh()
    assert await stack.events(await stack.start(), "run.delayed")
    assert not await stack.events(served, "run.delayed")
    assert (await stack.approve(request, "ben", arguments=request["arguments"])).status_code == 202
    await stack.event(served, "signal.queued", "ben")
    assert (await stack.approve(request, "cy")).status_code == 200
    await stack.event(served, "run.delayed")


async def test_a_request_that_outlasts_the_apis_shutdown_gets_a_503(sayso, monkeypatch):
    monkeypatch.setattr("sayso.runtime.http.server._GRACE_SECONDS", 0.1)
    stack, began = await sayso(), asyncio.Event()

    async def hang(secret):
        began.set()
        await asyncio.Event().wait()

    monkeypatch.setattr(stack.ledger.tokens, "find", hang)
    asking = asyncio.create_task(stack.get("/v1/me"))
    await began.wait()
    await stack.stop_api()
    assert ((await asking).status_code, (await asking).json()["status"]) == (503, 503)
