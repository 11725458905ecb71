"""`sayso worker` and `sayso api` as separate processes, as in production."""

import json
import re
import signal
import uuid

import httpx2
import pytest

from tests.support.processes import Sayso, run_sayso, wait_until
from tests.support.servers import free_port

AGENTS = """
import time
from pathlib import Path

from sayso import Agent, ToolContext, tool
from sayso.agents.scripted import call, scripted

Path("imported").touch()

@tool
def slow(ctx: ToolContext, password: str) -> str:
    Path(f"began-{ctx.run_id}").touch()
    while not Path(f"release-{ctx.run_id}").exists():
        time.sleep(0.02)
    Path(f"ended-{ctx.run_id}").touch()
    return "ok"

def check(request): ...

patient = Agent("patient", scripted(call("slow", password="hunter2222"), "Done."), tools=[slow])
"""
CONFIG = """
mode: yolo
people: {ana: {admin: true}}
deciders: {own: {type: python, function: "clinic:check"}}
rules: [{name: typo, tool: slwo, effect: ask, decider: own}]
"""


@pytest.fixture
def site(tmp_path, temporal_server):
    (tmp_path / "clinic.py").write_text(AGENTS)
    (tmp_path / "sayso.yaml").write_text(CONFIG)
    env = {"TEMPORAL_ADDRESS": temporal_server.address, "SAYSO_TASK_QUEUE": uuid.uuid4().hex}
    return {"cwd": tmp_path, "env": env | {"SAYSO_LOG_LEVEL": "debug"}}


@pytest.fixture
async def token(site, cli):
    return (await cli("token", "create", "ana")).out.strip()


def entries(process):
    return [json.loads(line) for line in process.output.splitlines()]


def test_a_workers_slots_come_from_flags_and_variables_and_show_in_the_metrics(site, token):
    port, site["env"]["SAYSO_GATE_SLOTS"] = free_port(), "9"
    with (
        Sayso("api", "--port", port, **site) as api,
        Sayso("worker", "clinic.py", "--model-slots", "7", "--heartbeat", "30s", **site) as worker,
        httpx2.Client(headers={"Authorization": f"Bearer {token}"}, trust_env=False) as http,
    ):
        api.wait_for("The API is ready")
        worker.wait_for("The worker is ready")

        def slots():
            text = http.get(f"http://127.0.0.1:{port}/metrics").text
            return dict(re.findall(r'sayso_slots\{lane="(.+)"\} ([1-9]\d*)', text))

        wait_until(slots)
        assert slots() == {"model": "7", "gate": "9", "allowed-tool": "500", "approved-tool": "500"}


@pytest.mark.parametrize("flag", ["--heartbeat=3m", "--heartbeat=soon", "--model-slots=0"])
def test_a_worker_refuses_a_capacity_that_makes_no_sense(site, flag):
    ended = run_sayso("worker", flag, **site)
    assert ended.returncode == 2 and f"Invalid value for '{flag.split('=')[0]}'" in ended.stderr


def test_a_worker_finishes_its_tool_on_one_signal_and_stops_at_once_on_two(site, token, tmp_path):
    port = free_port()
    with (
        Sayso("api", "--port", port, **site) as api,
        Sayso("worker", "clinic.py", **site) as worker,
    ):
        api.wait_for(f"The API is ready at http://127.0.0.1:{port}")

        def stop_during(run):
            worker.wait_for("The worker is ready")
            response = httpx2.post(
                f"http://127.0.0.1:{port}/v1/runs",
                json={"agent": "patient", "input": "Go.", "id": run},
                headers={"Authorization": f"Bearer {token}"},
                trust_env=False,
            )
            assert response.status_code == 201, response.text
            wait_until((tmp_path / f"began-{run}").exists)
            worker.process.send_signal(signal.SIGTERM)
            worker.wait_for("Stopping once running tools finish")

        first, second = uuid.uuid4().hex, uuid.uuid4().hex
        stop_during(first)
        (tmp_path / f"release-{first}").touch()
        assert worker.process.wait(30) == 0
        assert (tmp_path / f"ended-{first}").exists()
        log = entries(worker)
        assert any(e["level"] == "critical" and "YOLO" in e["message"] for e in log)
        assert any(e["level"] == "warning" and "Did you mean 'slow'" in e["message"] for e in log)
        assert "hunter2222" not in worker.output + api.output

        worker.start()
        stop_during(second)
        assert worker.stop(signal.SIGINT) == 130
        assert not (tmp_path / f"ended-{second}").exists()

        assert api.stop() == 0
        assert entries(api)[-1]["message"] == "Stopped."
        assert token not in api.output


def test_the_api_starts_without_temporal_and_loads_no_agent_code(site, tmp_path):
    nowhere = f"127.0.0.1:{free_port()}"
    site["env"] |= {"TEMPORAL_ADDRESS": nowhere, "PYTHONPROFILEIMPORTTIME": "1"}
    with Sayso("api", "--port", free_port(), **site) as api:
        api.wait_for(f"Temporal at {nowhere} is unreachable")
        assert api.stop(signal.SIGINT) == 0
    assert "fastapi" in api.output
    assert "pydantic_ai" not in api.output
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize("wrong", ["TEMPORAL_ADDRESS", "TEMPORAL_NAMESPACE"])
def test_a_worker_without_temporal_says_so_and_exits(site, tmp_path, wrong):
    (tmp_path / "sayso.yaml").unlink()
    site["env"] |= {wrong: f"127.0.0.1:{free_port()}", "SAYSO_LOG_LEVEL": "info"}
    result = run_sayso("worker", **site)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert line.startswith("Error: Temporal at ")
    assert site["env"][wrong] in line


def test_help_imports_no_command_and_no_heavy_library(tmp_path):
    result = run_sayso("--help", cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "approve" in result.stdout
    assert {name for name in imported if name.startswith("sayso.cli.")} == {"sayso.cli.main"}
    assert not imported & {"rich", "pydantic", "asyncio", "temporalio", "httpx2"}
