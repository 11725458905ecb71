"""The examples for agents that run elsewhere, each as a program on its real framework."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager

import pytest

from tests.support.docs import EXAMPLES
from tests.support.model_servers import ModelServer
from tests.support.shop import REFUND

NO_TRACING = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
}
EDIT = {"order_id": "A1", "amount": 120}


@pytest.fixture(scope="module")
async def stack(shared_sayso):
    return await shared_sayso()


@asynccontextmanager
async def waiting(stack, example, **settings):
    """Run it until it asks. Gives the request, and a task for what the program prints."""
    settings |= {"SAYSO_URL": stack.url, "SAYSO_TOKEN": await stack.token("backend")}
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        EXAMPLES / example,
        env={**os.environ, **NO_TRACING, "no_proxy": "127.0.0.1", **settings},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )

    async def output():
        return (await process.communicate())[0].decode().strip()

    printed = asyncio.create_task(output())
    try:
        while not (found := (await stack.read("/v1/requests", status="pending", wait=1))["items"]):
            assert not printed.done(), printed.result()
        assert found[0]["arguments"] == {"order_id": "A1", "amount": 300}
        yield found[0], printed
    finally:
        if process.returncode is None:
            process.kill()
        await printed


async def test_langgraph_runs_the_edit_and_tells_the_model_of_a_rejection(stack):
    async with waiting(stack, "langgraph/agent.py") as (request, printed):
        await stack.approve(request, arguments=EDIT)
        assert await printed == "Refunded 120.00 on A1."
    async with waiting(stack, "langgraph/agent.py") as (request, printed):
        await stack.reject(request, reason="Too much")
        assert await printed == "Rejected by ana, and not run: Too much"


async def test_langgraph_waits_by_interrupt_and_goes_on_in_another_process(stack, tmp_path):
    settings = {"SAYSO_URL": stack.url, "SAYSO_TOKEN": await stack.token("backend"), **NO_TRACING}
    env = os.environ | settings | {"PYTHONPATH": str(EXAMPLES / "langgraph")}

    async def run(code):
        code = f"from interrupting import main; {code}"
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-c", code, cwd=tmp_path, env=env, stdout=asyncio.subprocess.PIPE
        )
        return (await process.communicate())[0].decode().splitlines()

    # The first process starts two threads, and resumes one too early.
    start = "print(main('a', 'A1 300')); print(main('a')); print(main('b', 'B1 9'))"
    first, early, second = [{"id": line.split()[-1]} for line in await run(start)]
    assert first == early != second
    assert (await stack.request(first))["session"] == "a"
    await stack.approve(first, arguments=EDIT)
    await stack.reject(second, reason="No")
    assert await run("print(main('a'), main('b'))") == [
        "Refunded 120.00 on A1. Rejected by ana, and not run: No"
    ]
    assert (await stack.request(first))["call_status"] == "succeeded"


async def test_pydantic_ai_tells_reviewers_its_task_and_the_model_of_a_rejection(stack):
    with ModelServer(REFUND, REFUND, lambda seen: seen.results[-1]) as model:
        async with waiting(stack, "pydantic_ai/agent.py", **model.environment) as (first, printed):
            await stack.reject(first, reason="Too much")
            (second,) = (await stack.read("/v1/requests", status="pending", wait=30))["items"]
            await stack.approve(second, arguments=EDIT)
            assert (await printed).splitlines()[-1] == "Refunded 120.00 on A1."
    assert model.received[1].seen.results == ["Rejected by ana, and not run: Too much"]
    assert first["task"] == "Refund 300 on order A1."
    assert first["session"] and first["session"] == second["session"]


async def test_openai_agents_tells_the_model_of_a_rejection_and_runs_the_edit(stack):
    with ModelServer(REFUND, REFUND, lambda seen: seen.results[-1]) as model:
        async with waiting(stack, "openai_agents/agent.py", **model.environment) as (
            first,
            printed,
        ):
            await stack.reject(first, reason="Too much")
            (second,) = (await stack.read("/v1/requests", status="pending", wait=30))["items"]
            await stack.approve(second, arguments=EDIT)
            assert await printed == "Refunded 120.00 on A1."
    assert model.received[1].seen.results == ["Rejected by ana, and not run: Too much"]
    (tool,) = model.received[0].body["tools"]
    assert (tool["name"], tool["description"]) == ("refund", "Pay money back.")
    assert tool["parameters"]["required"] == ["order_id", "amount"]


async def test_a_plain_temporal_workflow_runs_the_edit(sayso, temporal_server):
    stack = await sayso(settings={"task_queue": "sayso"})
    example, address = "temporal_workflow/refunds.py", temporal_server.address
    async with waiting(stack, example, TEMPORAL_ADDRESS=address) as (request, printed):
        await stack.approve(request, arguments=EDIT)
        assert (await printed).splitlines()[-1] == "Refunded 120.00 on A1."
