"""Whether ten times the input costs no more than about ten times the CPU."""

import asyncio
import itertools
import time
from argparse import Namespace
from collections.abc import Awaitable, Callable
from functools import partial
from statistics import median

from temporalio.client import Client

from benchmarks import lab
from benchmarks.report import Section, Spread, Target, rows_of
from benchmarks.users import WrongResult, in_parallel
from sayso.core.arguments.schemas import Schema

_orders = (f"A{n}" for n in itertools.count())


async def measure(options: Namespace) -> Section:
    rows, targets = {}, []
    async with lab.opened() as bench:
        sayso = await bench.sayso()
        temporal = await Client.connect(bench.temporal_address)
        trials: list[tuple[str, int, Callable[[int], Awaitable[float]]]] = [
            ("gated calls in a turn", 12, partial(_turn, sayso)),
            ("copies of a signal queued", 300, partial(_signals, sayso, temporal, False)),
            ("different signals queued", 300, partial(_signals, sayso, temporal, True)),
            ("rows under `uniqueItems`", 2000, _unique_rows),
        ]
        for name, size, trial in trials:
            lab.say(f"scaling: {name}")
            await trial(size)
            costs: dict[int, list[float]] = {size: [], 10 * size: []}
            for _, each in itertools.product(range(options.repeats), costs):
                costs[each].append(1000 * await trial(each))
            rows[name] = {f"{each:,}, CPU ms": Spread(found) for each, found in costs.items()}
            ratio = median(costs[10 * size]) / median(costs[size])
            targets.append(Target(f"CPU for ten times the {name}", ratio, "times", 12))
    about = (
        f"The worker's CPU, {options.repeats} times at each size in turn. For a turn it is from "
        "the run's start until every request is open. Signals are sent straight to Temporal while "
        "the worker is suspended, and counted until the run has ended. The rows are checked in "
        "this process."
    )
    return Section(about, targets, rows_of(rows))


async def _turn(sayso: lab.Contender, calls: int) -> float:
    worker = sayso.processes["worker"]
    before = lab.cpu_seconds(worker)
    run = await sayso.user.start(str(calls), agent="batch")
    while len(await sayso.user.pending("ben", run_id=run, limit=200)) < calls:
        await lab.settle()
    await asyncio.sleep(0.5)  # The workflow task ends after its last request has opened.
    return lab.cpu_seconds(worker) - before


async def _signals(sayso: lab.Contender, temporal: Client, differ: bool, count: int) -> float:
    worker, order = sayso.processes["worker"], next(_orders)
    run = await sayso.user.start(f"{order} 30")
    request, workflow = await sayso.user.until_waiting(run), temporal.get_workflow_handle(run)
    await lab.settle()

    async def send(number: str) -> None:
        id = number if differ else "once"
        await workflow.signal("approve", {"request_id": request, "by": "ben", "decision_id": id})

    before = lab.cpu_seconds(worker)
    worker.suspend()
    try:
        await in_parallel(send, map(str, range(count)), 16)
    finally:
        worker.resume()
    await workflow.result()
    used = lab.cpu_seconds(worker) - before
    await sayso.finish(run, order)
    if len(sayso.traced()[order]) != 1:
        raise WrongResult(f"The tool did not run exactly once for {order}.")
    return used


async def _unique_rows(count: int) -> float:
    schema = Schema("load", {"properties": {"rows": {"type": "array", "uniqueItems": True}}})
    rows = [{"id": n, "name": f"row {n}"} for n in range(count)]
    before = time.process_time()
    fault = schema.fault({"rows": [*rows, rows[0]]})
    used = time.process_time() - before
    if fault is None or fault.kind != "uniqueItems":
        raise WrongResult(f"The repeated row was not found: {fault}")
    return used
