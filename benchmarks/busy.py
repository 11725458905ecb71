"""How long an approval takes to reach its tool while the same worker waits on slow models."""

import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import quantiles

from benchmarks import lab, peers
from benchmarks.lab import Contender
from benchmarks.provider import THINK, THOUGHT
from benchmarks.report import Section, Spread, Target
from benchmarks.users import WrongResult, in_parallel

_ROUNDS = 2
# A worker that starts nothing for so long has no free slot.
_STARVED_SECONDS = 10


@dataclass
class _Trial:
    contender: Contender
    orders: list[str] = field(default_factory=list)
    delays: list[float] = field(default_factory=list)
    """Milliseconds from each decision to its tool."""
    is_starved: bool = False
    held: int = 0
    megabytes: float = 0

    @property
    def slowest_twentieth(self) -> float:
        return quantiles(self.delays, n=20, method="inclusive")[-1]

    def row(self) -> dict[str, object]:
        row = {"contender": self.contender.name, "inside model calls": self.held}
        if self.is_starved:
            return row | {"ms": f"starved: no tool in {_STARVED_SECONDS} s"}
        delays = {"ms": Spread(self.delays), "95th percentile, ms": self.slowest_twentieth}
        return row | delays | {"worker's MB": self.megabytes}


async def measure(options: Namespace) -> Section:
    count = max(1, options.decisions * options.rounds // _ROUNDS)
    on_temporal = [name for name in options.against if name in peers.ON_TEMPORAL]
    async with lab.opened(options.reads) as bench:
        sayso = _Trial(await bench.sayso(ledger=options.ledger))
        others = bench.peers(options.against)
        others += bench.peers(on_temporal, slots=2 * options.held)
        trials = [sayso, *map(_Trial, others)]
        # One at a time, or Sayso's heartbeats would weigh on the Temporal that the peers share.
        for number in range(_ROUNDS):
            for trial in reversed(trials) if number % 2 else trials:
                if not trial.is_starved:
                    lab.say(f"busy: round {number + 1} of {_ROUNDS}, {trial.contender.name}")
                    await _round(bench, trial, count, options)
    rivals = [t for t in trials[1:] if t.contender.name != "langgraph" and not t.is_starved]
    if sayso.is_starved:
        raise WrongResult(f"Sayso started no tool in {_STARVED_SECONDS} s.")
    targets = []
    if rivals:
        ratio = sayso.slowest_twentieth / min(rival.slowest_twentieth for rival in rivals)
        name = f"The same with {options.held} model calls held, against the best peer on Temporal"
        targets.append(Target(name, ratio, "times at the 95th", 1.6, 1.2))
    about = (
        f"{_ROUNDS} rounds, each of {count} approvals one at a time while {options.held} other "
        "runs of the same worker are inside slow model calls. Each held run called its model "
        f"once, and completed. {peers.describe_work(options.reads)}"
    )
    return Section(about, targets, [trial.row() for trial in trials])


async def _round(bench: lab.Lab, trial: _Trial, count: int, options: Namespace) -> None:
    contender, user, provider = trial.contender, trial.contender.user, bench.provider
    thinking = []

    async def bring_to_wait() -> tuple[str, str, str]:
        trial.orders.append(order := f"A{len(trial.orders)}")
        run = await user.start(f"{order} 30")
        return order, run, await user.until_waiting(run)

    async def hold(_: object) -> None:
        thinking.append(await user.start(THINK))

    async def check(run: str) -> None:
        if (output := await user.result(run)) != THOUGHT:
            raise WrongResult(f"{contender.name} answered {output!r} after thinking.")

    provider.slow_calls = 0
    provider.answer_slow_calls.clear()
    # This one waits from before the load, since a starved worker could not take its first turn.
    probe, probing, probes_request = await bring_to_wait()
    await in_parallel(hold, range(options.held), options.concurrency)
    while (seen := provider.slow_calls) < options.held:
        if not await _soon(lambda seen=seen: provider.slow_calls > seen):
            break
    trial.held = provider.slow_calls

    await user.approve(probes_request)
    trial.is_starved = not await _soon(lambda: probe in contender.traced())
    for _ in range(0 if trial.is_starved else count):
        order, run, request = await bring_to_wait()
        await lab.settle()
        sent = time.time_ns()
        await user.approve(request)
        await contender.finish(run, order)
        trial.delays.append((contender.traced()[order][0] - sent) / 1e6)
    trial.megabytes = contender.megabytes()

    provider.answer_slow_calls.set()
    await in_parallel(check, thinking, options.concurrency)
    await contender.finish(probing, probe)
    contender.tool_starts(trial.orders)
    if provider.slow_calls != options.held:
        raise WrongResult(f"{options.held} runs made {provider.slow_calls} model calls.")


async def _soon(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _STARVED_SECONDS
    while not condition() and time.monotonic() < deadline:
        await lab.settle()
    return condition()
