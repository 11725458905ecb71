"""Two workers and an API on PostgreSQL, as processes: a budget under a race, and a reload."""

import asyncio
import json
import signal
import uuid
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace

import pytest
from temporalio.api.enums.v1 import EventType
from temporalio.client import Client as TemporalClient

from sayso import Client, Unauthorized, Unavailable
from sayso.ledger import Ledger
from tests.support.histories import reset
from tests.support.processes import HURRIED, Sayso
from tests.support.servers import PROMPT_TIMERS, TemporalServer, free_port
from tests.support.stack import eventually

AGENTS = """
import asyncio, json, os
from pathlib import Path

from sayso import Agent, tool
from sayso.agents.scripted import call, scripted

@tool
async def pay(name: str) -> str:
    with open("paid", "a") as log:
        log.write(f"{name} {os.getpid()}\\n")
    while Path("hold").exists():
        await asyncio.sleep(0.05)
    return "Paid."

def act(seen):
    return [call("pay", name=name) for name in json.loads(seen.input)]

clerk = Agent("clerk", scripted(act, "Done."), tools=[pay])
"""
CONFIG = """\
people: {ana: {admin: true}, ben: {}}
services: {shop: {}}
default: {effect: ask, approvers: [ana]}
rules:
  - {name: petty, tool: pay, effect: allow, budget: {max: 50, per: 1d}}
"""


@pytest.fixture
def temporal_server(tmp_path):
    """The workflow tasks that die with a worker time out in half of the usual time."""
    settings = PROMPT_TIMERS | {"history.defaultWorkflowTaskTimeout": "5s"}
    with TemporalServer(tmp_path / "temporal", dynamic_config=settings) as server:
        yield server


@pytest.fixture
async def site(tmp_path, temporal_server, postgres):
    (tmp_path / "agents.py").write_text(AGENTS)
    (tmp_path / "sayso.yaml").write_text(CONFIG)
    (tmp_path / "paid").touch()
    url, port = postgres.new_database(), free_port()
    env = {"TEMPORAL_ADDRESS": temporal_server.address, "SAYSO_TASK_QUEUE": uuid.uuid4().hex}
    env |= {"SAYSO_DATABASE_URL": url, "SAYSO_HEARTBEAT": "1s"}
    where = {"cwd": tmp_path, "env": env, "program": HURRIED}
    with ExitStack() as stack:
        ledger = stack.enter_context(closing(Ledger(url)))
        await ledger.migrate()
        api = stack.enter_context(Sayso("api", "--port", port, **where))
        workers = [stack.enter_context(Sayso("worker", "agents.py", **where)) for _ in range(2)]
        for process in (api, *workers):
            await asyncio.to_thread(process.wait_for, " is ready")
        clients = {
            name: Client(f"http://127.0.0.1:{port}", await ledger.tokens.create(name))
            for name in ("ana", "ben", "shop")
        }
        temporal = await TemporalClient.connect(temporal_server.address)
        yield SimpleNamespace(api=api, workers=workers, ledger=ledger, temporal=temporal, **clients)
        for client in clients.values():
            await client.close()


async def test_200_calls_race_for_50_through_a_kill_a_reset_and_a_reload(site, tmp_path):
    def paid():
        return [line.split() for line in (tmp_path / "paid").read_text().splitlines()]

    async def run(number):
        names = [f"run-{number}-{n}" for n in range(5)]
        while True:
            with suppress(Unavailable):  # On a busy machine, the last of a burst.
                id = f"{prefix}-run-{number}"
                return (await site.shop.start_run("clerk", json.dumps(names), id=id)).id

    async def outside(number):
        new = {"agent": "elsewhere", "tool": "pay", "arguments": {"n": number}}
        new |= {"id": f"{prefix}-{number}", "claim": number % 2 == 0}
        while True:
            with suppress(Unavailable):  # The killed worker may have had its workflow task.
                async with at_once:
                    return await site.shop.open_request(**new)

    # Tools are held open, so that the kill and the reset fall on calls that have started.
    (tmp_path / "hold").touch()
    prefix, at_once = uuid.uuid4().hex, asyncio.Semaphore(8)
    runs = await asyncio.gather(*map(run, range(3)))
    await eventually(lambda: len(paid()) == 15)
    # With those, 100 calls from runs and 100 from outside.
    racing = asyncio.gather(*map(run, range(3, 20)), *map(outside, range(100)))
    victim = next(worker for worker in site.workers if str(worker.process.pid) == paid()[0][1])
    await eventually(lambda: site.ledger.requests.list(agent="elsewhere"))
    victim.kill()
    for id in runs:
        await reset(site, id, before=EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED)
    (tmp_path / "hold").unlink()
    opened = [each for each in await racing if not isinstance(each, str)]

    async def all_judged():
        asked = (
            await site.ledger.requests.list(status="pending", kind="approval", limit=500)
        ).items
        granted = [request for request in opened if request.status == "approved"]
        return len(paid()) + len(granted) + len(asked) == 200 and (asked, granted)

    asked, granted = await eventually(all_judged, 120)
    assert len(paid()) + len(granted) == 50
    assert len({name for name, _ in paid()}) == len(paid())
    assert all("had 0 left of 50" in request.rules[0].budget for request in asked)
    assert {request.agent for request in asked} == {"clerk", "elsewhere"}

    # A reload, by a change and then by a signal, refills nothing, and ends ben's token.
    (tmp_path / "sayso.yaml").write_text(CONFIG.replace(", ben: {}", "").replace("1d", "2d"))
    for process in (site.api, *(worker for worker in site.workers if worker is not victim)):
        await asyncio.to_thread(process.wait_for, "people: removed ben; rules: changed petty")
        process.process.send_signal(signal.SIGHUP)
        await asyncio.to_thread(process.wait_for, "Reloaded the config (nothing differs)")
    with pytest.raises(Unauthorized):
        await site.ben.me()
    (budget,) = await site.ana.list_budgets()
    assert (budget.used, budget.calls, budget.per) == (50, 50, 2 * 86400)
    assert [event.kind for event in await site.ledger.changes.latest(9)] == ["config.changed"]
