"""The examples for a process and a workflow of one's own, each run as a program."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager

import pytest

from sayso.agents.scripted import call
from tests.support.docs import EXAMPLES
from tests.support.model_servers import ModelServer
from tests.support.shop import REFUND
from tests.support.stack import eventually

EDIT = {"order_id": "A1", "amount": 120}


@pytest.fixture(scope="module")
async def stack(shared_sayso):
    return await shared_sayso(settings={"task_queue": "sayso"})


@pytest.fixture
def running(stack, temporal_server):
    @asynccontextmanager
    async def running(example, **settings):
        """Gives a task for the lines that the program prints."""
        settings |= {"SAYSO_URL": stack.url, "SAYSO_TOKEN": await stack.token("backend")}
        settings |= {"TEMPORAL_ADDRESS": temporal_server.address, "no_proxy": "127.0.0.1"}
        process = await asyncio.create_subprocess_exec(
            sys.executable,
            EXAMPLES / example,
            env=os.environ | settings,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )

        async def output():
            return (await process.communicate())[0].decode().splitlines()

        printed = asyncio.create_task(output())
        try:
            yield printed
        finally:
            if process.returncode is None:
                process.kill()
            await printed

    return running


async def asked(stack, printed):
    while not (found := (await stack.read("/v1/requests", status="pending", wait=1))["items"]):
        assert not printed.done(), printed.result()
    assert found[0]["arguments"] == {"order_id": "A1", "amount": 300}
    return found[0]


async def until_reported(stack, request):
    async def has_succeeded():
        return (await stack.request(request))["call_status"] == "succeeded"

    await eventually(has_succeeded)


async def test_a_process_that_is_killed_and_run_again_pays_once(stack, running):
    async with running("own_process/refunds.py") as printed:
        request = await asked(stack, printed)
    await stack.approve(request, arguments=EDIT)
    for before in (["Paying..."], []):
        async with running("own_process/refunds.py") as printed:
            assert await printed == [*before, "Refunded 120.00 on A1."]


async def test_a_plain_temporal_workflow_runs_the_edit_and_reports_it(stack, running):
    async with running("temporal_workflow/refunds.py") as printed:
        await stack.approve(request := await asked(stack, printed), arguments=EDIT)
        assert (await printed)[-1] == "Refunded 120.00 on A1."
    await until_reported(stack, request)


async def test_a_gated_agent_in_a_workflow_runs_the_edit_and_reports_it(stack, running):
    with ModelServer(call("find_order", order_id="A1"), REFUND, lambda s: s.results[-1]) as model:
        async with running("temporal_workflow/gated_agent.py", **model.environment) as printed:
            await stack.approve(request := await asked(stack, printed), arguments=EDIT)
            *_, note, result = await printed
    assert (note.startswith("A reviewer edited"), result) == (True, "Refunded 120.00 on A1.")
    await until_reported(stack, request)
