"""The manual's examples, as printed, against the README's agent on a real `sayso dev`."""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from textwrap import indent

import pytest

from sayso.agents.scripted import call
from tests.support.docs import blocks
from tests.support.model_servers import ModelServer
from tests.support.processes import SAYSO, Dev, Sayso, environment, wait_until
from tests.support.programs import curl
from tests.support.shop import REFUND

GATED, UNDECORATED, RESTARTABLE, IN_A_WORKFLOW = blocks("docs/external-agents.md", "python")
(START, RUN) = [
    shlex.split(line, comments=True) for line in blocks("README.md", "sh")[1].splitlines()[1:]
]


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    (folder / "agents.py").write_text(blocks("README.md", "python")[-1])
    services = blocks("docs/external-agents.md", "yaml")
    (folder / "sayso.yaml").write_text("".join(blocks("README.md", "yaml") + services))
    turns = call("find_order", order_id="A1"), REFUND, lambda seen: seen.results[-1]
    with ModelServer(*turns) as model, Dev(*START[1:], cwd=folder, env=model.environment) as dev:
        yield dev


def settings(dev, name):
    path = f"{Path(SAYSO[0]).parent}:{curl().parent}:{environment()['PATH']}"
    token = dev.published["tokens"][name]
    return {"SAYSO_URL": dev.url, "SAYSO_TOKEN": token, "PATH": path, "no_proxy": "127.0.0.1"}


def started(dev, interpreter, code, name):
    return Sayso("-c", code, program=[interpreter], cwd=dev.cwd, env=settings(dev, name))


def decide(dev, program, action, **body):
    """As Ben, once the program has asked."""

    def pending():
        assert program.process.poll() is None, program.output
        return ben.get("/v1/requests", params={"status": "pending", "wait": 1}).json()["items"]

    with dev.http("ben") as ben:
        (request,) = wait_until(pending)
        ben.post(f"/v1/requests/{request['id']}/{action}", json=body).raise_for_status()


def printed(program):
    assert program.process.wait(60) == 0, program.output
    return program.output


def documents(text):
    """Curl prints its replies with nothing between them."""
    while text := text.strip():
        document, end = json.JSONDecoder().raw_decode(text)
        yield document
        text = text[end:]


def test_the_readme(dev):
    with Sayso(*RUN[1:], cwd=dev.cwd) as run:
        decide(dev, run, "approve")
        assert printed(run).endswith("Refunded 300 on A1.\n")


def test_the_python_client(dev):
    with started(dev, sys.executable, *blocks("docs/client.md", "python"), "ben") as program:
        lines = printed(program).splitlines()
    assert lines == ["refund {'order_id': 'A1', 'amount': 300.0}", "Refunded 300 on A1."]


def test_the_http_api(dev):
    (block,) = blocks("docs/http-api.md", "sh")
    *setup, start, find, approve, result = block.replace(
        "http://127.0.0.1:8000", dev.url
    ).splitlines()
    assert dev.url in setup[0]

    def last_reply(*lines):
        script, env = "\n".join([*setup, *lines]), environment(settings(dev, "ben"))
        done = subprocess.run(["sh", "-ec", script], cwd=dev.cwd, env=env, capture_output=True)
        return list(documents(done.stdout.decode()))[-1]

    (request,) = last_reply(start, find)["items"]
    run = last_reply(approve.replace("REQUEST_ID", request["id"]), result)
    assert run["output"] == "Refunded 300 on A1."


def test_an_outside_agent_in_python(dev):
    code = f"""{GATED}
def pay_back(order_id, amount):
    print("Paid", amount)
{UNDECORATED}
print(colour)
{RESTARTABLE}
print(refund("B2", 50))
print(refund("B2", 50))
"""
    with started(dev, sys.executable, code, "shop-backend") as program:
        decide(dev, program, "approve")
        decide(dev, program, "approve", arguments={"order_id": "A1", "amount": 120})
        decide(dev, program, "reply", answer="Blue")
        decide(dev, program, "approve")
        lines = printed(program).splitlines()
    assert lines == ["Refunded 300.00 on A1.", "Paid 120", "Blue", *["Refunded 50.00 on B2."] * 2]


def test_an_outside_agent_over_http(dev):
    with started(dev, "bash", *blocks("docs/external-agents.md", "sh"), "shop-backend") as program:
        decide(dev, program, "approve")
        opened, settled, claimed, reported = documents(printed(program))
    assert (opened["status"], settled["status"]) == ("pending", "approved")
    assert claimed["arguments"] == {"amount": 300}
    assert "detail" not in reported


def test_a_workflow_of_the_users_own(dev):
    imports, body = IN_A_WORKFLOW.split("\n\n")
    code = f"""
import asyncio
from datetime import timedelta
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker
{imports}

MINUTE = timedelta(minutes=1)

@activity.defn
async def pay_back(arguments: dict) -> None:
    print("Paid", arguments["amount"])

@workflow.defn(sandboxed=False)
class Refund:
    @workflow.run
    async def run(self) -> None:
{indent(body, " " * 8)}

async def main():
    client = await Client.connect({dev.published["temporal_address"]!r})
    async with Worker(client, task_queue="mine", workflows=[Refund], activities=[pay_back]):
        await client.execute_workflow(Refund.run, id="mine", task_queue="mine")

asyncio.run(main())
"""
    with started(dev, sys.executable, code, "shop-backend") as program:
        decide(dev, program, "approve")
        assert "Paid 300" in printed(program)
