"""History stays small, and continuing as new loses nothing."""

import asyncio

import pytest
from temporalio.client import Client

from sayso import tool
from sayso.agents.scripted import call
from sayso.runtime.temporal.payloads import CONVERTER
from tests.support.histories import executions, until_asleep
from tests.support.servers import PROMPT_TIMERS, TemporalServer
from tests.support.shop import REFUND, told
from tests.support.stack import eventually


@pytest.fixture(scope="module")
async def short_histories(tmp_path_factory):
    """A server that suggests continuing as new after 25 events."""
    config = PROMPT_TIMERS | {"limit.historyCount.suggestContinueAsNew": 25}
    with TemporalServer(tmp_path_factory.mktemp("temporal"), dynamic_config=config) as server:
        yield await Client.connect(server.address, data_converter=CONVERTER)


async def test_two_hundred_steps_of_four_kilobytes_write_under_three_megabytes(sayso, shop):
    @tool(requires_approval=False)
    async def read_page(number: int) -> str:
        return f"{number:04}" * 1024

    pages = [call("read_page", number=number) for number in range(200)]
    stack = await sayso(shop.agent(*pages, tools=[read_page], max_steps=201))
    run = await stack.start()
    await stack.read(f"/v1/runs/{run}", wait=120)
    assert told(await stack.ended(run)) == ["0199" * 1024]
    histories = await executions(stack.temporal, run)
    assert 100_000 < sum(e.ByteSize() for history in histories for e in history.events) < 3_000_000


async def test_no_vote_is_lost_or_counted_twice_while_a_run_continues_as_new(
    sayso, shop, short_histories
):
    people = {f"p{number}": {"admin": True} for number in range(8)} | {"ana": {"admin": True}}
    rules = [{"tool": "refund", "effect": "ask", "quorum": 9}]
    turn = [call("send_confirmation", text="Before"), REFUND]
    stack = await sayso(shop.agent(turn), on=short_histories, people=people, rules=rules)
    run = await stack.start()
    request = await stack.pending(run)

    async def vote(name):
        await stack.approve(request, name, decision_id="vote")

    for number in range(8):
        name = f"p{number}"
        await stack.token(name)
        await asyncio.gather(vote(name), vote(name), stack.signal(request, "approve", by=name))

    async def counted():
        return len((await stack.request(request))["rules"][0]["votes"]) == 8

    await eventually(counted)
    assert shop.refunds == []
    await stack.approve(request, "ana")
    await stack.ended(run)
    assert sorted(vote["by"] for vote in (await stack.request(request))["decisions"]) == sorted(
        people
    )
    assert (shop.refunds, shop.sent) == ([300], ["Before"])
    assert len(await executions(stack.temporal, run)) > 1


async def test_a_rejection_is_remembered_across_continue_as_new(sayso, shop, short_histories):
    notes = [call("send_confirmation", text="Soon")] * 5
    stack = await sayso(shop.agent(REFUND, *notes, REFUND), on=short_histories)
    run = await stack.start()
    await stack.reject(await stack.pending(run), reason="No")
    assert "already rejected by ana: No" in told(await stack.ended(run))[0]
    assert len(await executions(stack.temporal, run)) > 2


@pytest.mark.parametrize("kind", ["run", "external request"])
async def test_a_cancel_is_not_lost_beside_a_signal_that_would_continue_as_new(
    sayso, shop, short_histories, kind
):
    stack = await sayso(shop.agent(REFUND), on=short_histories)
    if kind == "run":
        request = await stack.pending(workflow := await stack.start())
    else:
        body = {"agent": "elsewhere", "tool": "pay", "arguments": {}}
        request = (await stack.post("/v1/requests", "backend", **body)).json()
        workflow = f"request/{request['id']}"
    handle = stack.temporal.get_workflow_handle(workflow)
    await until_asleep(handle)
    # With no worker up, the signals and the cancel all come in one workflow task.
    await stack.stop_worker()
    for number in range(25):
        await stack.signal(request, "approve", by=f"stranger{number}")
    await handle.cancel()
    await stack.start_worker()
    assert (await stack.request(request, wait=20))["status"] == "cancelled"
