"""How long the command takes to print its help, and `sayso dev` to be ready again."""

import asyncio
import time
from argparse import Namespace
from pathlib import Path
from statistics import median

from benchmarks import lab
from benchmarks.report import Section, Spread, Target, rows_of
from benchmarks.users import SaysoUser, WrongResult, session
from tests.support.processes import Dev, Sayso, run_sayso

_PATIENCE_SECONDS = 120


async def measure(options: Namespace) -> Section:
    async with lab.opened() as bench, session() as http:
        folder, env = bench.home("sayso")
        # The first start of each writes bytecode, which an installation would have.
        helps = [_help(folder) for _ in range(1 + 3 * options.repeats)][1:]
        dev = bench.own(Dev("dev", lab.AGENTS, cwd=folder, env=env))
        starts = []
        for number in range(1 + options.repeats):
            starts.append(await _until_ready(dev))
            user = SaysoUser(http, dev.url, dev.published["tokens"])
            await user.until_waiting(await user.start(f"A{number} 30"))
            dev.stop()
    rows = {
        "`sayso --help`, s": Spread(helps),
        "`sayso dev` ready, first start, s": starts[0],
        "`sayso dev` ready, later starts, s": Spread(starts[1:]),
    }
    targets = [
        Target("`sayso --help`", median(helps), "s", 0.4, 0.2),
        Target("`sayso dev` ready on a second start", median(starts[1:]), "s", 6, 3),
    ]
    about = "`sayso dev` serves scripted agents, and each start must then bring a run to its wait."
    return Section(about, targets, rows_of(rows))


def _help(folder: Path) -> float:
    began = time.perf_counter()
    ended = run_sayso("--help", cwd=folder)
    if ended.returncode or "Usage" not in ended.stdout:
        raise WrongResult(f"sayso --help printed: {ended.stdout}{ended.stderr}")
    return time.perf_counter() - began


async def _until_ready(dev: Dev) -> float:
    began = time.perf_counter()
    Sayso.start(dev)  # Dev's own start looks too seldom for a stopwatch.
    while "Sayso is ready" not in dev.output:
        if dev.process.poll() is not None or time.perf_counter() - began > _PATIENCE_SECONDS:
            raise WrongResult("sayso dev did not become ready.")
        await asyncio.sleep(0.005)
    return time.perf_counter() - began
