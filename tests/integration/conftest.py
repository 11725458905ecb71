import json
import uuid
from datetime import timedelta
from functools import partialmethod

import pytest
from temporalio.client import Client

from sayso.workflows import calling
from tests.support.stack import Stack


@pytest.fixture(autouse=True)
def quick_activity_retries(monkeypatch):
    """The first retry comes after 0.1 s instead of up to a second. The pauses still double."""
    for policy in (calling.RETRY_FOREVER, calling._LEDGER_RETRY):
        monkeypatch.setattr(policy, "initial_interval", timedelta(seconds=0.1))


@pytest.fixture
def short_workflow_tasks(monkeypatch):
    """Retry in 1 s, instead of 10, a workflow task that keeps failing or whose worker stopped."""
    start = partialmethod(Client.start_workflow, task_timeout=timedelta(seconds=1))
    monkeypatch.setattr(Client, "start_workflow", start)


@pytest.fixture(scope="module")
async def shared_sayso(temporal, tmp_path_factory):
    """Like `sayso`, for a module's own `stack` fixture. Its tests see what earlier ones left."""
    stacks = []

    async def start(*agents, **config):
        stacks.append(stack := Stack(temporal, tmp_path_factory.mktemp("sayso"), agents, config))
        return await stack.open()

    yield start
    try:
        assert [fault for stack in stacks for fault in stack.faults()] == []
    finally:
        for stack in stacks:
            await stack.close()


@pytest.fixture
def preflight_of(cli, tmp_path, temporal_server, monkeypatch):
    """Run `sayso preflight` on an agents' file with this source, and return what it printed."""

    async def preflight(stack, source, *, status=0, **config):
        file = tmp_path / f"agents_{uuid.uuid4().hex}.py"
        file.write_text(source)
        (tmp_path / "sayso.yaml").write_text(json.dumps(stack.config | config))
        monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_server.address)
        monkeypatch.setenv("SAYSO_TASK_QUEUE", stack.settings.task_queue)
        said = await cli("preflight", file, "--data-dir", stack.settings.data_dir, status=status)
        return said.out + said.err

    return preflight
