"""A call that the server turns into a task is recorded by how the task ends."""

import asyncio
import json

import pytest

from tests.support.mcp_gateway import LEGACY, MODERN, both_generations, rpc
from tests.support.stack import eventually

NOTE = 'A reviewer edited this call. Its arguments became: {"amount": 30}'
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {
        "extensions": {"io.modelcontextprotocol/tasks": {}}
    },
}


def result(text, **more):
    return {"result": {"content": [{"type": "text", "text": text}], **more}}


NO_FUNDS = {"error": {"code": -32603, "message": "No funds"}}


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr("sayso.gateway.tasks._SHORTEST_PAUSE_SECONDS", 0.02)


@pytest.fixture
def no_polling(brisk, monkeypatch):
    monkeypatch.setattr("sayso.gateway.tasks._SHORTEST_PAUSE_SECONDS", 60)


class TaskClient:
    """Speaks by hand, since the Python SDK's client has no tasks."""

    def __init__(self, scene, mode):
        self._scene, self._mode = scene, mode

    async def connect(self, **options):
        await self._scene.start(**options)
        self._session = await self._scene.handshake() if self._mode == LEGACY else None
        return self

    async def ask(self, method, meta=(), **params):
        headers = self._session or {
            "mcp-protocol-version": MODERN,
            "mcp-method": method,
            "mcp-name": params.get("name") or params["taskId"],
        }
        meta = dict(meta) | ({} if self._session else ENVELOPE)
        response = await self._scene.http.post(
            self._scene.url,
            json=rpc(method, _meta=meta, **params),
            headers=headers | {"accept": "application/json"},
        )
        return response.json()

    def call(self, name, arguments):
        task = {"task": {}} if self._session else {}
        return self.ask("tools/call", {"bare/task": 1}, name=name, arguments=arguments, **task)

    async def start(self, **decision):
        """Start a task for an approved call. Returns the request, and the call's result."""
        call = asyncio.create_task(self.call("pay", {"amount": 300}))
        return await self._scene.approve(**decision), (await call)["result"]

    async def finish(self, status, answer, **more):
        await self.ask("bare/finish", taskId="task-1", status=status, answer=answer, **more)

    async def outcome(self):
        """Return what holds the task's `result` or `error`."""
        if self._session:
            return await self.ask("tasks/result", taskId="task-1")
        return (await self.ask("tasks/get", taskId="task-1"))["result"]


async def ending(scene, request):
    """Wait for the one event that says how the call ended."""

    async def endings():
        lines = (await scene.timeline(request)).splitlines()
        kinds = "call.succeeded", "call.failed", "call.unknown"
        return [line for line in lines if line.startswith(kinds)]

    [line] = await eventually(endings)
    return line


@both_generations
@pytest.mark.parametrize(
    ("status", "answer", "kind", "says"),
    [
        ("completed", result("Paid"), "call.succeeded", "Paid"),
        ("completed", result("Bounced", isError=True), "call.failed", "Bounced"),
        ("failed", NO_FUNDS, "call.failed", "No funds"),
        ("failed", {}, "call.failed", "status was failed"),
    ],
    ids=["success", "tool error", "protocol error", "no result"],
)
async def test_a_tasks_real_outcome_is_recorded_though_the_client_never_asks(
    scene, mode, status, answer, kind, says
):
    client = await TaskClient(scene, mode).connect()
    request, _ = await client.start()
    await eventually(lambda: len(scene.received("tasks/get")) >= 2)
    assert "call.succeeded" not in await scene.timeline(request)
    await client.finish(status, answer)
    line = await ending(scene, request)
    assert line.startswith(kind)
    assert says in line


@both_generations
async def test_a_tasks_result_carries_the_note_each_time_it_is_fetched(scene, mode, no_polling):
    client = await TaskClient(scene, mode).connect()
    request, created = await client.start(arguments={"amount": 30})
    assert created.get("task", created)["statusMessage"] == NOTE
    await client.finish("completed", result("Paid", structuredContent={"paid": 30}))
    for _ in range(2):
        outcome = (await client.outcome())["result"]
        assert [block["text"] for block in outcome["content"]] == ["Paid", NOTE]
        assert outcome["structuredContent"] == {"sayso_note": NOTE, "paid": 30}
        assert 'pay returned: [\\"Paid\\", {\\"paid\\": 30}]' in await ending(scene, request)


@both_generations
async def test_a_failed_task_carries_the_note(scene, mode, no_polling):
    client = await TaskClient(scene, mode).connect()
    request, _ = await client.start(arguments={"amount": 30})
    await client.finish("failed", NO_FUNDS)
    assert (await client.ask("tasks/get", taskId="task-1"))["result"]["statusMessage"] == NOTE
    assert (await client.outcome())["error"]["message"] == f"No funds\n{NOTE}"
    assert "No funds" in await ending(scene, request)


async def test_news_of_a_task_is_acted_on_and_carries_the_note(scene, no_polling):
    client = await TaskClient(scene, LEGACY).connect()
    request, _ = await client.start(arguments={"amount": 30})
    await client.finish("failed", result("Bounced"), announce=True)
    assert (await ending(scene, request)).startswith("call.failed")
    assert (await client.ask("tasks/list"))["result"]["tasks"][0]["statusMessage"] == NOTE
    async with scene.http.stream("GET", scene.url, headers=client._session) as events:
        data = await anext(line async for line in events.aiter_lines() if line.startswith("data:"))
    assert json.loads(data.removeprefix("data:"))["params"]["statusMessage"] == NOTE


@both_generations
async def test_a_cancelled_task_is_no_success(scene, mode):
    client = await TaskClient(scene, mode).connect()
    request, _ = await client.start()
    await client.ask("tasks/cancel", taskId="task-1")
    assert "The task was cancelled" in await ending(scene, request)


async def test_a_task_that_dies_with_its_server_has_an_unknown_outcome(scene):
    client = await TaskClient(scene, MODERN).connect()
    request, _ = await client.start()
    await client.ask("tools/call", name="crash")
    line = await ending(scene, request)
    assert line.startswith("call.unknown") and "lost the task" in line


async def test_a_reused_task_id_gets_neither_the_old_note_nor_the_old_request(scene, no_polling):
    client = await TaskClient(scene, MODERN).connect()
    old, _ = await client.start(arguments={"amount": 30})
    await client.ask("tools/call", name="crash")
    new, _ = await client.start()
    await client.finish("completed", result("Paid"))
    assert (await client.outcome())["result"] == result("Paid")["result"]
    assert (await ending(scene, old)).startswith("call.unknown")
    assert (await ending(scene, new)).startswith("call.succeeded")


@pytest.mark.parametrize(("finished", "says"), [(True, "returned: Paid"), (False, "may have had")])
async def test_a_gateway_that_stops_records_what_it_can_learn(scene, finished, says, no_polling):
    client = await TaskClient(scene, LEGACY).connect()
    request, _ = await client.start()
    if finished:
        await client.finish("completed", result("Paid"))
    await scene.stop()
    assert says in await ending(scene, request)


async def test_a_client_that_awaits_a_task_is_refused_with_an_error(scene):
    client = await TaskClient(scene, LEGACY).connect(refusal="result")
    assert (await client.call("purge", {}))["error"]["code"] == -32005
    assert "not of type" in (await client.call("pay", {"amount": "lots"}))["error"]["message"]
