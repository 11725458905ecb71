"""Whether an approval starts its tool as promptly while the worker is full of slow model calls."""

import asyncio
import os
import time
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from statistics import quantiles

from aiohttp import web

from benchmarks import lab
from benchmarks.contenders import trace
from benchmarks.report import Section, Spread, Target, rows_of
from benchmarks.users import WrongResult, in_parallel
from tests.support.model_wire import Chat
from tests.support.servers import free_port

_PATIENCE_SECONDS = 300


class _SlowModel:
    """A Chat Completions server that answers no call until it is told to."""

    def __init__(self) -> None:
        self.calls = 0
        self.answer = asyncio.Event()

    async def _complete(self, request: web.Request) -> web.Response:
        self.calls += 1
        await self.answer.wait()
        return web.json_response(Chat().reply("slow", 0, "Thought.", {}, False))

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        app, port = web.Application(), free_port()
        app.router.add_post("/chat/completions", self._complete)
        await (runner := web.AppRunner(app)).setup()
        await web.TCPSite(runner, "127.0.0.1", port).start()
        os.environ[trace.MODEL_URL] = f"http://127.0.0.1:{port}"
        try:
            yield
        finally:
            del os.environ[trace.MODEL_URL]
            self.answer.set()
            await runner.cleanup()


async def measure(options: Namespace) -> Section:
    model, count = _SlowModel(), options.decisions * options.rounds
    async with model.serving(), lab.opened() as bench:
        sayso = await bench.sayso(split=True)
        sent: dict[str, int] = {}
        await _approve(sayso, "warm", 5, sent)
        await _approve(sayso, "idle-before", count // 2, sent)
        held = []

        async def hold(_: str) -> None:
            held.append(await sayso.user.start("Think.", agent="thinker"))

        await in_parallel(hold, map(str, range(options.held)), options.concurrency)
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while model.calls < options.held:
                await lab.settle()
        await _approve(sayso, "busy", count, sent)
        memory = sayso.processes["worker"].memory_info().rss / 1e6
        model.answer.set()
        await in_parallel(sayso.user.result, held, options.concurrency)
        if model.calls != options.held:
            raise WrongResult(f"{options.held} runs made {model.calls} model calls.")
        await _approve(sayso, "idle-after", count - count // 2, sent)
        began = sayso.tool_starts(list(sent))
    idle, busy = (
        [(began[order] - at) / 1e6 for order, at in sent.items() if order.startswith(phase)]
        for phase in ("idle", "busy")
    )
    idle_95, busy_95 = (quantiles(each, n=20, method="inclusive")[-1] for each in (idle, busy))
    rows = {
        "idle": {"ms": Spread(idle), "95th percentile, ms": idle_95},
        "busy": {"ms": Spread(busy), "95th percentile, ms": busy_95, "worker's MB": memory},
    }
    about = (
        f"One worker on its defaults, and an API apart. {count} approvals one at a time while "
        f"{options.held} other runs are inside calls to a model on loopback, against as many "
        "before and after. Each held run called its model once, and completed."
    )
    name = f"Approval to tool start with {options.held} model calls held, against idle"
    return Section(about, [Target(name, busy_95 / idle_95, "times at the 95th", 3)], rows_of(rows))


async def _approve(sayso: lab.Contender, phase: str, count: int, sent: dict[str, int]) -> None:
    for order in (f"{phase}-{n}" for n in range(count)):
        run = await sayso.user.start(f"{order} 30")
        request = await sayso.user.until_waiting(run)
        await lab.settle()
        sent[order] = time.time_ns()
        await sayso.user.approve(request)
        await sayso.finish(run, order)
