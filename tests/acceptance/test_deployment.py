"""The compose file, and its commands and settings as plain processes."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import httpx2
import pytest

from sayso.core.wire import names
from tests.support.docs import ROOT
from tests.support.processes import Sayso, environment, run_sayso, wait_until
from tests.support.programs import docker_compose, postgres_bin
from tests.support.servers import free_port

AGENTS = """
import time
from pathlib import Path

from sayso import Agent
from sayso.agents.scripted import call, scripted


def refund(amount: float) -> str:
    with open("refunds.log", "a") as log:
        print(amount, file=log)
    while not Path("go").exists():
        time.sleep(0.02)
    return "Refunded."


script = scripted(call("refund", amount=300), lambda seen: seen.results[0])
support = Agent("support", script, tools=[refund])
"""


def compose_config(folder, **values):
    shutil.copy(ROOT / "docker-compose.yml", folder)
    lines = [(ROOT / ".env.example").read_text(), *(f"{k}={v}" for k, v in values.items())]
    (folder / ".env").write_text("\n".join(lines))
    command = [*docker_compose(), "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env=environment(), capture_output=True, text=True)


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    secrets = {"POSTGRES_PASSWORD": "super", "LEDGER_PASSWORD": "ledger"}
    result = compose_config(tmp_path_factory.mktemp("compose"), **secrets)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["services"]


def test_compose_refuses_to_start_without_passwords(tmp_path):
    result = compose_config(tmp_path)
    assert result.returncode != 0
    assert "Set it in .env" in result.stderr


def test_compose_pins_its_images_and_keeps_to_loopback(services):
    for name, service in services.items():
        assert "build" in service or service["image"].partition(":")[2].count(".") >= 1, name
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}, name
        assert "healthcheck" in service or "ports" not in service, name
    assert not {"ports", "container_name"} & services["worker"].keys()  # So that it scales.
    assert "super" not in services["worker"]["environment"].values()
    assert "\nUSER 10001\n" in (ROOT / "Dockerfile").read_text()
    subprocess.run(["sh", "-n", ROOT / "deploy/temporal-schema.sh"], check=True)


def test_the_image_installs_the_versions_that_the_tests_run_on_with_the_exporter():
    def pins(name):
        return set(re.findall(r"^[\w.-]+==\S+", (ROOT / name).read_text(), re.MULTILINE))

    (lock,) = re.findall(r"--require-hashes -r /src/(\S+)", (ROOT / "Dockerfile").read_text())
    assert f"!{lock}" in (ROOT / ".dockerignore").read_text().split()
    assert pins("requirements.lock") < pins(lock) < pins("requirements-dev.lock")
    assert any(pin.startswith("opentelemetry-exporter-otlp-proto-http==") for pin in pins(lock))


def test_compose_gives_temporal_a_production_number_of_shards(services, tmp_path):
    assert services["temporal"]["environment"]["NUM_HISTORY_SHARDS"] == "512"
    chosen = compose_config(tmp_path, POSTGRES_PASSWORD="a", LEDGER_PASSWORD="b", HISTORY_SHARDS=64)
    temporal = json.loads(chosen.stdout)["services"]["temporal"]
    assert temporal["environment"]["NUM_HISTORY_SHARDS"] == "64"


def test_two_apis_and_two_workers_on_postgresql(services, postgres, temporal_server, tmp_path):
    (tmp_path / "agents.py").write_text(AGENTS)
    shutil.copy(ROOT / "examples/quickstart/sayso.yaml", tmp_path)
    # Our server's own superuser has the name that the script gives to the ledger's role.
    script = (ROOT / "deploy/create-ledger.sql").read_text().replace(" sayso", " deployed")
    psql = [postgres_bin() / "psql", "-v", "ON_ERROR_STOP=1", postgres.new_database()]
    subprocess.run(
        psql, input=script, text=True, env=services["postgres"]["environment"], check=True
    )

    env = services["worker"]["environment"] | {
        "TEMPORAL_ADDRESS": temporal_server.address,
        "TEMPORAL_NAMESPACE": "deployed",
    }
    ledger = env["SAYSO_DATABASE_URL"].replace("/sayso", "/deployed")
    env["SAYSO_DATABASE_URL"] = ledger.replace("postgres:5432", f"127.0.0.1:{postgres.port}")
    tools = env | {
        "HOME": tmp_path,
        "PATH": f"{temporal_server.binary.parent}{os.pathsep}{os.environ['PATH']}",
    }
    for _ in range(2):
        subprocess.run(
            ["sh", ROOT / "deploy/temporal-namespace.sh"], env=tools, check=True, timeout=60
        )
    listing = [temporal_server.binary, "operator", "search-attribute", "list", "-n", "deployed"]
    rows = subprocess.run(listing, env=tools, capture_output=True, text=True).stdout.splitlines()
    assert dict(row.split() for row in rows if "Sayso" in row) == names.ATTRIBUTE_TYPES

    ports = [free_port(), free_port()]
    api = " ".join(services["api"]["command"]).replace("0.0.0.0", "127.0.0.1")
    commands = [api.replace("8000", str(port)).split() for port in ports]
    # Containers share no ports, but these processes do.
    health_ports = [free_port(), free_port()]
    worker = " ".join(services["worker"]["command"])
    commands += [worker.replace("8001", str(port)).split() for port in health_ports]

    def probed(route):
        """Run the workers' health check, and return which of them pass."""
        check = services["worker"]["healthcheck"]["test"][-1].replace("/readyz", route)
        scripts = (check.replace("8001", str(port)) for port in health_ports)
        runs = (subprocess.run([sys.executable, "-c", s], capture_output=True) for s in scripts)
        return [run.returncode == 0 for run in runs]

    with ExitStack() as stack:
        # All at once on an empty ledger, the migration too.
        processes = [stack.enter_context(Sayso(*c, cwd=tmp_path, env=env)) for c in commands]
        assert run_sayso(*services["migrate"]["command"], cwd=tmp_path, env=env).returncode == 0
        token = run_sayso("token", "create", "ben", cwd=tmp_path, env=env).stdout.strip()
        for process in processes:
            process.wait_for("is ready")
        options = {
            "headers": {"Authorization": f"Bearer {token}"},
            "timeout": 60,
            "trust_env": False,
        }
        one, two = (httpx2.Client(base_url=f"http://127.0.0.1:{port}", **options) for port in ports)
        assert one.get("/readyz").status_code == 200
        wait_until(lambda: probed("/readyz") == [True, True])

        run = one.post("/v1/runs", json={"agent": "support", "input": "Refund."}).json()["id"]
        (request,) = two.get("/v1/requests", params={"run_id": run, "wait": 30}).json()["items"]
        assert two.post(f"/v1/requests/{request['id']}/approve").is_success
        wait_until((tmp_path / "refunds.log").exists)

        # Whichever worker has the tool must stay until it has finished.
        workers = processes[2:]
        for worker in workers:
            worker.process.send_signal(signal.SIGTERM)
            worker.wait_for("Stopping")
        wait_until(lambda: sum(worker.process.poll() is None for worker in workers) == 1)
        assert probed("/healthz") == [worker.process.poll() is None for worker in workers]
        assert probed("/readyz") == [False, False]
        (tmp_path / "go").touch()
        assert [worker.process.wait(30) for worker in workers] == [0, 0]
        logged = [json.loads(line) for worker in workers for line in worker.output.splitlines()]
        assert any((e.get("run_id"), e.get("request_id")) == (run, request["id"]) for e in logged)

        workers[0].start()
        assert one.get(f"/v1/runs/{run}", params={"wait": 50}).json()["output"] == "Refunded."
        assert (tmp_path / "refunds.log").read_text() == "300.0\n"
