"""Two versions of an agent, and workers that run beside a stack's own."""

from contextlib import AsyncExitStack
from datetime import timedelta

from sayso import Agent, tool
from sayso.agents.scripted import call, scripted
from sayso.config import config_from
from sayso.runtime.runtime import open_runtime
from sayso.runtime.temporal.connection import Temporal
from sayso.worker import running_worker
from tests.support.shop import echo
from tests.support.stack import eventually


def as_told(seen):
    """Refund the order that the input names, under the tool's first name."""
    return call("refund", order_id=seen.input, amount=300)


class Versions:
    """`old` has `refund`. The others are what a deploy might make of it."""

    def __init__(self):
        self.ran = []

        @tool
        async def refund(order_id: str, amount: float) -> str:
            self.ran.append((order_id, amount))
            return "Refunded."

        @tool(aliases=["refund"])
        async def pay_back(order_id: str, amount: float, express: bool = True) -> str:
            self.ran.append((order_id, amount, express))
            return "Paid back."

        self.old, self.new, self.without = (agent(each) for each in ([refund], [pay_back], []))

        @tool
        async def refund(order_id: str, amount: float, express: bool = True) -> str:
            self.ran.append((order_id, amount, express))
            return "Refunded."

        self.wider = agent([refund])


def agent(tools, *turns, name="support"):
    return Agent(name, scripted(*(turns or [as_told]), echo), tools=tools)


class Workers:
    """Further workers on a stack's ledger. They read the config as `sayso worker` does."""

    def __init__(self):
        self._running = {}

    async def start(self, stack, *agents, **config):
        """Start a worker, and return its runtime once the API knows of it."""
        # A client allows only one worker on a task queue, so each worker has its own.
        address = stack.temporal.service_client.config.target_host
        exits, temporal = AsyncExitStack(), Temporal(address, settings=stack.settings)
        opening = open_runtime(stack.settings, config_from(stack.config | config), temporal)
        self._running[id(runtime := await exits.enter_async_context(opening))] = exits
        options = {
            "graceful_shutdown_timeout": timedelta(0),
            "sticky_queue_schedule_to_start_timeout": timedelta(seconds=1),
            "max_cached_workflows": 1000,
        }
        await exits.enter_async_context(running_worker(runtime, agents, **options))
        await stack.runtime.processes.refresh()
        return runtime

    async def stop(self, runtime):
        await self._running.pop(id(runtime)).aclose()

    async def close(self):
        while self._running:
            await self._running.popitem()[1].aclose()


async def deploy(stack, *agents, **config):
    """Replace the stack's own worker."""
    stack.agents = list(agents)
    await stack.deploy(**config)


async def obstacle(stack, request, *, present=True):
    """Wait until a request says that its call cannot run, or stops saying so. Return the cause."""

    async def read():
        found = await stack.request(request)
        return bool(found["cannot_run"]) == present and found

    return (await eventually(read))["cannot_run"]
