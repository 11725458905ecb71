"""Many real runs left waiting: what they cost a worker, and what they do to a list."""

import asyncio
import time
from argparse import Namespace
from collections.abc import Awaitable, Callable
from statistics import median

from benchmarks import lab
from benchmarks.lab import Contender, cpu_seconds, say, settle
from benchmarks.report import Section, Spread, Target, rows_of
from benchmarks.users import Busy, WrongResult, in_parallel

_PAGE = 50
_LISTINGS = 40
_DECISIONS = 15
_FOR_FINANCE = 2
_TRIES = 10
_VIEWERS = {"ana": "an admin", "ben": "a reviewer of most", "cy": f"a reviewer of {_FOR_FINANCE}"}
# Twice the SDK's cache of workflows. With fewer runs, the oldest may still be in it.
_SURELY_EVICTS = 2000


class Backlog:
    def __init__(self, sayso: Contender) -> None:
        self.sayso = sayso
        self.waiting: list[tuple[str, str, str]] = []
        """Order, run and request, oldest first. Those that wait for finance are left out."""
        self.size = 0
        self.refused = 0
        """How often the API answered 503 while the runs were started."""
        self.most_megabytes = 0.0
        """The worker's, of a reading after every thousand runs."""
        self._decided: list[str] = []

    async def grow(self, size: int, at_once: int) -> None:
        await in_parallel(self._add, [f"A{n}" for n in range(self.size, size)], at_once)
        await settle()

    async def list_times(self) -> dict[str, list[float]]:
        """Milliseconds for the first page, by viewer."""
        visible = {"ana": self.size, "ben": len(self.waiting), "cy": self.size - len(self.waiting)}
        times: dict[str, list[float]] = {viewer: [] for viewer in _VIEWERS}
        for _ in range(2 * _LISTINGS):
            for viewer in _VIEWERS:
                began = time.perf_counter()
                page = await self.sayso.user.pending(viewer, limit=_PAGE)
                times[viewer].append((time.perf_counter() - began) * 1000)
                if len(page) != min(_PAGE, visible[viewer]):
                    raise WrongResult(f"{viewer} got {len(page)} of {visible[viewer]} requests.")
        return {viewer: each[_LISTINGS:] for viewer, each in times.items()}

    async def decide_oldest(self) -> tuple[float, float]:
        """Milliseconds until the reply, and until the tool's first line."""
        order, run, request = self.waiting.pop(0)
        await settle()
        sent = time.time_ns()
        await self.sayso.user.approve(request)
        answered = time.time_ns()
        await self.sayso.finish(run, order)
        self._decided.append(order)
        return (answered - sent) / 1e6, (self.sayso.tool_starts(self._decided)[order] - sent) / 1e6

    async def _add(self, order: str) -> None:
        user, large = self.sayso.user, int(order[1:]) < _FOR_FINANCE
        run, task = f"run-{order}", f"{order} {5000 if large else 30}"
        await self._patiently(lambda: user.start(task, id=run))
        request = await self._patiently(lambda: user.until_waiting(run, "cy" if large else "ben"))
        if not large:
            self.waiting.append((order, run, request))
        self.size += 1
        if self.size % 1000 == 0:
            megabytes = self.sayso.megabytes()
            self.most_megabytes = max(self.most_megabytes, megabytes)
            say(f"{self.size:,} runs wait; the worker has {megabytes:.0f} MB")

    async def _patiently(self, ask: Callable[[], Awaitable[str]]) -> str:
        """Ask again after a 503. In an hour of full load, the development server can stall."""
        for _ in range(_TRIES - 1):
            try:
                return await ask()
            except Busy:
                self.refused += 1
                await asyncio.sleep(1)
        return await ask()


async def measure(options: Namespace) -> dict[str, Section]:
    """Both sections, or whichever was asked for, from one set of runs."""
    sections, listings, memory, filling = {}, {}, {}, 0.0
    async with lab.opened() as bench:
        backlog = Backlog(await bench.sayso())
        memory[0] = backlog.sayso.megabytes()
        for size in (options.pending // 10, options.pending):
            began = time.perf_counter()
            await backlog.grow(size, options.concurrency)
            filling += time.perf_counter() - began
            memory[size] = backlog.sayso.megabytes()
            if "listing" in options.sections:
                listings[size] = await backlog.list_times()
        if "waiting" in options.sections:
            sections["waiting"] = await _waiting(bench, backlog, memory, filling, options.idle)
    return sections | ({"listing": _listing(listings)} if listings else {})


async def _waiting(
    bench: lab.Lab, backlog: Backlog, memory: dict[int, float], filling: float, seconds: int
) -> Section:
    sayso, size = backlog.sayso, backlog.size
    processes = {**sayso.processes, "Temporal": bench.temporal}
    before, began = {name: cpu_seconds(p) for name, p in processes.items()}, time.perf_counter()
    await asyncio.sleep(seconds)
    took = time.perf_counter() - began
    idle = {name: (cpu_seconds(p) - before[name]) / took * 100 for name, p in processes.items()}
    memory[size] = max(memory[size], sayso.megabytes())
    rows = {f"worker's RSS with {n:,} waiting, MB": each for n, each in memory.items()}
    for name in ("api", "Temporal"):
        rows[f"RSS of {name}, MB"] = processes[name].memory_info().rss / 1e6
    rows |= {f"idle CPU of {name} over {seconds} s, % of a core": n for name, n in idle.items()}
    rows["runs brought to their wait, a second"] = size / filling
    rows["answers of 503 meanwhile, each asked again"] = backlog.refused

    about = f"{size:,} runs started over HTTP, with `sayso api` and `sayso worker` apart."
    if size < _SURELY_EVICTS:
        about += " So few may all be cached, so the worker was restarted before the decisions."
        sayso.programs["worker"].stop()
        sayso.programs["worker"].start().wait_for("The worker is ready")
    await backlog.decide_oldest()  # The first pays for code that has not run yet.
    decisions = [await backlog.decide_oldest() for _ in range(_DECISIONS)]
    answered, started = zip(*decisions, strict=True)
    rows["one of the oldest: decision to reply, ms"] = Spread(answered)
    rows["one of the oldest: decision to tool start, ms"] = Spread(started)
    slower = median(map(max, decisions))
    most = max(backlog.most_megabytes, *memory.values())
    targets = [
        Target(f"{size:,} runs waiting: worker's memory, at most", most, "MB", 300),
        Target(f"{size:,} runs waiting: worker's idle CPU", idle["worker"], "% of a core", 2),
        Target("Deciding one out of cache, until reply and tool start", slower, "ms", 250, 100),
    ]
    return Section(about, targets, rows_of(rows))


def _listing(listings: dict[int, dict[str, list[float]]]) -> Section:
    (few, before), (many, after) = listings.items()
    targets, rows = [], []
    for viewer, who in _VIEWERS.items():
        name = f"Listing at {many:,} pending against {few:,}, as {who}"
        targets.append(
            Target(name, median(after[viewer]) / median(before[viewer]), "times", 2, 1.2)
        )
        times = {f"{size:,} pending, ms": Spread(each[viewer]) for size, each in listings.items()}
        rows.append({"viewer": who, **times})
    about = f"`GET /v1/requests?status=pending`, the first page of {_PAGE}, one request at a time."
    return Section(about, targets, rows)
