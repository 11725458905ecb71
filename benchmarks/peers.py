"""One gated call (model, wait, approve, tool, model) on Sayso and on each peer.

With `--reads N`, N turns that each make one allowed read-only call come before it.
"""

import asyncio
import time
from argparse import Namespace
from collections import defaultdict
from contextlib import ExitStack
from statistics import median

from benchmarks import history, lab
from benchmarks.lab import Contender, cpu_seconds, say, settle
from benchmarks.report import Section, Spread, Target
from benchmarks.users import in_parallel
from sayso.core.wording.text import counted

ON_TEMPORAL = ("hand-written", "pydantic-ai")
PEERS = (*ON_TEMPORAL, "langgraph")
RATE, _LATENCY = "runs a second", "decision to tool start, ms"
OWN_CPU, _TEMPORAL_CPU = "own CPU ms a run", "Temporal CPU ms a run"


class Trial:
    """One contender's runs and samples."""

    def __init__(self, contender: Contender, bench: lab.Lab) -> None:
        self.contender = contender
        self.samples: defaultdict[str, list[float]] = defaultdict(list)
        self._bench = bench
        self._orders: list[str] = []
        self._decided_at: dict[str, int] = {}
        self._last_run = ""

    async def crowd(self, runs: int, at_once: int) -> None:
        processes, temporal = self.contender.processes.values(), self._bench.temporal
        own, server = cpu_seconds(*processes), cpu_seconds(temporal)
        began = time.perf_counter()
        await in_parallel(self._run, [self._new_order() for _ in range(runs)], at_once)
        self.samples[RATE].append(runs / (time.perf_counter() - began))
        await settle()
        self.samples[OWN_CPU].append((cpu_seconds(*processes) - own) / runs * 1000)
        self.samples[_TEMPORAL_CPU].append((cpu_seconds(temporal) - server) / runs * 1000)

    async def alone(self) -> None:
        await self._run(self._new_order(), timed=True)

    def check(self) -> dict[str, int]:
        return self.contender.tool_starts(self._orders)

    async def row(self) -> dict[str, object]:
        started = self.check()
        self.samples[_LATENCY] = [(started[o] - at) / 1e6 for o, at in self._decided_at.items()]
        row = {name: Spread(self.samples[name]) for name in (RATE, _LATENCY)}
        row |= {name: Spread(self.samples[name]) for name in (OWN_CPU, _TEMPORAL_CPU)}
        if self.contender.name != "langgraph":
            size = await history.size_of(self._bench.temporal_address, self._last_run)
            row |= {name: size[name] for name in ("workflow tasks", "events")}
        return {"contender": self.contender.name, **row, "runs checked": len(started)}

    async def _run(self, order: str, timed: bool = False) -> None:
        user = self.contender.user
        self._last_run = run = await user.start(f"{order} 30")
        request = await user.until_waiting(run)
        if timed:
            await settle()
            self._decided_at[order] = time.time_ns()
        await user.approve(request)
        await self.contender.finish(run, order)

    def _new_order(self) -> str:
        self._orders.append(order := f"A{len(self._orders)}")
        return order


async def measure(options: Namespace) -> Section:
    async with lab.opened(options.reads) as bench:
        sayso = await bench.sayso(split=options.split, ledger=options.ledger)
        adopted = [await bench.adopted(options.ledger)] if options.adopted else []
        contenders = [sayso, *adopted, *bench.peers(options.against, split=options.split)]
        trials = [Trial(contender, bench) for contender in contenders]
        for trial in trials:
            await trial.crowd(min(options.runs, 2 * options.concurrency), options.concurrency)
            trial.samples.clear()
        with ExitStack() as profiles:
            for contender in contenders:
                profiles.enter_context(lab.profiling(contender, options.profile, "peers"))
            for number in range(options.rounds):
                say(f"peers: round {number + 1} of {options.rounds}")
                first = number % len(trials)
                await _round(trials[first:] + trials[:first], options)
        rows = await asyncio.gather(*(trial.row() for trial in trials))
    layout = "separate processes (LangGraph has one)" if options.split else "one process"
    about = (
        f"API and worker in {layout}, a ledger on {options.ledger if options.split else 'SQLite'}, "
        f"and the model behind HTTP. {options.rounds} rounds in rotating order, each of "
        f"{options.runs} runs, {options.concurrency} at a time, and then {options.decisions} "
        "alone, for the decision's time and the history's counts. "
        f"{describe_work(options.reads)} Every tool call ran exactly once. "
        "The peers do no authentication and keep no ledger; "
        "those on Temporal get eager start, and word that a run waits at no cost."
    )
    return Section(
        about, _targets({t.contender.name: t.samples for t in trials}, options.reads), rows
    )


def describe_work(reads: int) -> str:
    before = f", after {counted(reads, 'allowed read')}, each in a turn of its own" if reads else ""
    return f"A run makes one gated call{before}."


async def _round(trials: list[Trial], options: Namespace) -> None:
    for trial in trials:
        await trial.crowd(options.runs, options.concurrency)
    for _ in range(options.decisions):
        for trial in trials:
            await trial.alone()


def _targets(samples: dict[str, dict[str, list[float]]], reads: int) -> list[Target]:
    def ratio(figure: str, peer: str, own: str = "sayso") -> float:
        """The median over the rounds, each of which met the machine at another speed."""
        rounds = len(samples[peer][RATE])
        ours, theirs = (_divide(rounds, samples[name][figure]) for name in (own, peer))
        return median(median(a) / median(b) for a, b in zip(ours, theirs, strict=True))

    targets = []
    if "pydantic-ai" in samples:
        name = "Runs a second, against Pydantic AI on Temporal"
        bounds = (1.3, 2.0) if reads else (0.85, 1.1)
        targets.append(Target(name, ratio(RATE, "pydantic-ai"), "times", *bounds, at_least=True))
        if reads and lab.ADOPTED in samples:
            name = "Runs a second of an adopted agent, against Pydantic AI on Temporal"
            times = ratio(RATE, "pydantic-ai", lab.ADOPTED)
            targets.append(Target(name, times, "times", 1.0, 2.0, at_least=True))
    if "hand-written" in samples:
        name = "Decision sent to tool start, against hand-written"
        targets.append(Target(name, ratio(_LATENCY, "hand-written"), "times", 1.6, 1.3))
    return targets


def _divide(parts: int, samples: list[float]) -> list[list[float]]:
    size = len(samples) // parts
    return [samples[start : start + size] for start in range(0, len(samples), size)]
