"""The real processes, exporting to an OTLP receiver on loopback."""

import asyncio
import uuid

import httpx2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from sayso import Client
from sayso.ledger import Ledger
from tests.support.histories import until_asleep
from tests.support.model_servers import Loopback, Reply
from tests.support.processes import Sayso
from tests.support.servers import free_port
from tests.support.stack import eventually

AGENTS = """
from opentelemetry import trace
from sayso import Agent, tool
from sayso.agents.scripted import call, scripted

@tool
def pay(to: str) -> str:
    with trace.get_tracer("bank").start_as_current_span("transfer"):
        return "PRIVATE result"

@tool(requires_approval=False)
def look() -> str:
    raise RuntimeError("PRIVATE error")

turns = scripted(call("pay", to="PRIVATE argument"), call("look"), "PRIVATE output")
clerk = Agent("clerk", turns, tools=[pay, look])
"""


def spans_of(receiver):
    batches = (ExportTraceServiceRequest.FromString(each.content) for each in receiver.received)
    resources = (resource for batch in batches for resource in batch.resource_spans)
    return [
        span for resource in resources for scope in resource.scope_spans for span in scope.spans
    ]


def attributes(span):
    return {each.key: each.value.ListFields()[0][1] for each in span.attributes}


async def test_one_trace_runs_from_the_api_through_a_wait_and_a_restart(
    temporal_server, temporal, tmp_path
):
    (tmp_path / "agents.py").write_text(AGENTS)
    ledger = Ledger(f"sqlite:///{tmp_path}/.sayso/ledger.db")
    await ledger.migrate()
    token, link = await ledger.tokens.create("dev"), "PRIVATE-link"
    ledger.close()
    trace_id, port = uuid.uuid4(), free_port()
    url = f"http://127.0.0.1:{port}"
    with Loopback(lambda _: Reply(headers={"content-type": "application/x-protobuf"})) as receiver:
        env = {"TEMPORAL_ADDRESS": temporal_server.address, "SAYSO_TASK_QUEUE": trace_id.hex}
        env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, "OTEL_BSP_SCHEDULE_DELAY": 50}
        with (
            Sayso("api", "--port", port, cwd=tmp_path, env=env) as api,
            Sayso("worker", "agents.py", cwd=tmp_path, env=env) as worker,
        ):
            for process in (api, worker):
                await asyncio.to_thread(process.wait_for, " is ready")
            async with Client(url, token) as client, httpx2.AsyncClient(trust_env=False) as http:
                headers = {"Authorization": f"Bearer {token}"}
                headers["traceparent"] = f"00-{trace_id.hex}-{'1' * 16}-01"
                body = {"agent": "clerk", "input": "PRIVATE input"}
                run = (await http.post(f"{url}/v1/runs", json=body, headers=headers)).json()["id"]
                await http.get(f"{url}/decide/{link}")
                (request,) = await client.list_requests(status="pending", q="PRIVATE", wait=30)
                await until_asleep(temporal.get_workflow_handle(run))
                assert await asyncio.to_thread(worker.stop) == 0
                await asyncio.to_thread(worker.start().wait_for, " is ready")
                await client.approve(request, comment="PRIVATE comment")

            def arrived():
                names = [span.name for span in spans_of(receiver)]
                return {"CompleteWorkflow:sayso.run", "SignalWorkflow:approve"} <= set(names)

            await eventually(arrived, 60)

    assert not any(b"PRIVATE" in each.content for each in receiver.received)
    spans = sorted(spans_of(receiver), key=lambda span: span.start_time_unix_nano)
    ours = [span for span in spans if span.trace_id == trace_id.bytes]
    story = [span.name for span in ours if ":" not in span.name]
    assert story == [
        *("POST /v1/runs", "invoke_agent clerk", "chat scripted", "wait"),
        *("execute_tool pay", "transfer", "chat scripted", "execute_tool look", "chat scripted"),
    ]
    by_name, known = {span.name: span for span in ours}, {span.span_id for span in ours}
    assert [span.name for span in ours if span.parent_span_id not in known] == ["POST /v1/runs"]
    assert by_name["transfer"].parent_span_id == by_name["execute_tool pay"].span_id
    chat = attributes(by_name["chat scripted"])
    assert chat["gen_ai.conversation.id"] == run and chat["gen_ai.usage.input_tokens"] > 0
    assert attributes(by_name["execute_tool pay"])["gen_ai.tool.call.id"] == request.call_id
    assert attributes(by_name["execute_tool look"])["error.type"] == "RuntimeError"
    assert attributes(by_name["wait"])["sayso.request.status"] == "approved"
    # The decision is a trace of its own, to which the run's links.
    (signal,) = (span for span in spans if span.name == "SignalWorkflow:approve")
    assert by_name["HandleSignal:approve"].links[0].span_id == signal.span_id
