"""The examples of approval terms and channels, each as its README tells it."""

import asyncio
import re
import sys

from ruamel.yaml import YAML

from sayso.agents.loading import load_agents
from tests.support.channels import SECRET
from tests.support.docs import EXAMPLES
from tests.support.processes import Sayso
from tests.support.servers import free_port
from tests.support.stack import eventually


def example(name, monkeypatch):
    """Its agents, and its config's keys."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "agent", raising=False)
    folder = EXAMPLES / name
    return load_agents(str(folder / "agent.py")), YAML(typ="safe").load(folder / "sayso.yaml")


async def test_approval_terms(sayso, monkeypatch):
    agents, config = example("approval_terms", monkeypatch)
    stack = await sayso(*agents, **config)
    run = await stack.start("30 40 5000")
    first = await stack.pending(run)
    assert first["preview"] == "8970 of A1 stays paid."
    await stack.approve(first, grant={"scope": "run"})
    large = await stack.pending(run, arguments={"order_id": "A1", "amount": 5000})
    assert (await stack.approve(large, "ben")).json()["status"] == "pending"
    await stack.approve(large, "cy")
    assert (await stack.ended(run))["output"] == "3930 stays paid."


async def test_channels(sayso, monkeypatch):
    env = {"WEBHOOK_SECRET": SECRET, "DESK_PORT": str(free_port())}
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    agents, config = example("channels", monkeypatch)
    with Sayso("desk.py", program=[sys.executable], cwd=EXAMPLES / "channels", env=env) as desk:
        await asyncio.to_thread(desk.wait_for, "Listening")
        stack = await sayso(*agents, **config)
        run = await stack.start("Refund A1")
        url, body = (
            await eventually(lambda: re.search(r"curl (\S+) -d '(.*)'", desk.output))
        ).groups()
        answers = [(await stack.http.post(url, content=body)).status_code for _ in range(2)]
        assert answers == [200, 409]
        assert (await stack.ended(run))["output"] == "Refunded 300.00 on A1."
