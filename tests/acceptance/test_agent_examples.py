"""The accounts-payable and on-call examples, as their READMEs tell them, in real processes."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from temporalio.client import Client

from tests.support.channels import SECRET
from tests.support.docs import EXAMPLES
from tests.support.histories import until_asleep
from tests.support.mcp_servers import git_server
from tests.support.processes import Dev, Sayso, run_sayso
from tests.support.servers import free_port


def copy_of(name, tmp_path):
    return Path(shutil.copytree(EXAMPLES / name, tmp_path / name))


def pending(http, **match):
    (request,) = http.get("/v1/requests?status=pending&wait=50").json()["items"]
    assert match.items() <= request.items()
    return f"/v1/requests/{request['id']}"


@pytest.mark.parametrize("name", ["accounts_payable", "on_call"])
def test_an_example_is_short(name):
    files = (EXAMPLES / name).glob("*.py")
    assert sum(len(file.read_text().splitlines()) for file in files) <= 100


def test_accounts_payable(tmp_path):
    folder = copy_of("accounts_payable", tmp_path)
    env = {"WEBHOOK_SECRET": SECRET, "BACKEND_PORT": free_port()}
    with Dev("dev", "agent.py", cwd=folder, env=env) as dev, dev.http() as http:
        env["SAYSO_TOKEN"] = dev.published["tokens"]["backend"]
        with Sayso("backend.py", program=[sys.executable], cwd=folder, env=env) as backend:
            coding = {"account": "Travel", "cost_centre": 120, "due": "2027-01-31"}
            http.post(pending(http, kind="question") + "/reply", json={"value": coding})
            http.post(pending(http, tool="pay") + "/approve", json={})
            backend.wait_for(
                "completed for {'tenant': 'acme', 'limit': 1000}: "
                "{'invoice_id': 'INV-7', 'paid': True}"
            )
    with closing(sqlite3.connect(folder / "books.db")) as books:
        assert books.execute("SELECT * FROM entries").fetchall() == [
            ("acme", "INV-7", "Travel, centre 120, due 31 January"),
            ("acme", "INV-7", "Paid 1200.00"),
        ]


async def test_on_call_goes_on_after_everything_is_killed_while_its_sub_agent_waits(tmp_path):
    folder = copy_of("on_call", tmp_path)

    def git(*words):
        who = "-c", "user.name=Ana", "-c", "user.email=ana@example.com"
        return subprocess.check_output(["git", *who, *words], cwd=folder, text=True)

    git("init", "-q", "shop")
    git("-C", "shop", "commit", "--allow-empty", "-m", "Speed up checkout")
    env = {"PATH": os.environ["PATH"] + os.pathsep + str(Path(git_server("shop")[0]).parent)}
    with Dev("dev", "agent.py", cwd=folder, env=env) as dev, dev.http() as http:
        run = http.post("/v1/runs", json={"agent": "on-call", "input": "Help"}).json()["id"]
        rollback = pending(http, arguments={"commit": git("-C", "shop", "rev-parse", "@")[:8]})
        assert run_sayso("tell", run, "Also make the branch hotfix", cwd=folder).returncode == 0
        http.post(f"{rollback}/approve", json={})
        branch = pending(http, server="git", tool="git_create_branch", above=["on-call"])
        temporal = await Client.connect(dev.published["temporal_address"])
        await until_asleep(temporal.get_workflow_handle(http.get(branch).json()["run_id"]))

        dev.kill()
        assert "hotfix" not in git("-C", "shop", "branch")
        with dev.start().http() as http:
            http.post(f"{branch}/approve", json={})
            ended = http.get(f"/v1/runs/{run}?wait=50").json()
            children = http.get(f"/v1/runs?parent_id={run}").json()["items"]
            events = http.get(f"/v1/runs/{children[0]['id']}/events").json()["items"]
    assert "Created branch 'hotfix'" in ended["output"] and "hotfix" in git("-C", "shop", "branch")
    assert [child["status"] for child in children] == ["completed"] * 2
    assert [event["kind"] for event in events].count("call.started") == 1
