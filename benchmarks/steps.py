"""Whether a step costs more late in a long run than early."""

from argparse import Namespace
from statistics import median

from benchmarks import history, lab
from benchmarks.report import Section, Spread, Target, rows_of
from benchmarks.users import WrongResult


async def measure(options: Namespace) -> Section:
    early, late = options.step // 10, options.step
    reach = early // 2
    steps = late + reach
    async with lab.opened() as bench:
        sayso = await bench.sayso(split=options.split, ledger=options.ledger)
        # Without a warm-up the early steps would be slow, and the ratio too kind.
        await _long_run(sayso, "warm-up", early)
        with lab.profiling(sayso, options.profile, "steps"):
            runs = [await _long_run(sayso, f"long-{n}", steps) for n in range(options.repeats)]
        size = await history.size_of(bench.temporal_address, runs[0][0])
    before, after = (
        [each for _, times in runs for each in times[middle - reach : middle + reach]]
        for middle in (early, late)
    )
    rows = {
        f"steps {early - reach + 1} to {early + reach}, ms a step": Spread(before),
        f"steps {late - reach + 1} to {steps}, ms a step": Spread(after),
        "history of one run": size | {"bytes a step": size["bytes"] / steps},
    }
    name = f"Time per step at step {late} against step {early}"
    about = (
        f"{options.repeats} runs of {steps} steps, one at a time. Each step is one read-only call "
        "with a 4 KB result, timed from the model's reply to its next request."
    )
    target = Target(name, median(after) / median(before), "times", 2, 1.2)
    return Section(about, [target], rows_of(rows))


async def _long_run(sayso: lab.Contender, name: str, steps: int) -> tuple[str, list[float]]:
    """The run's id, and the milliseconds of each step."""
    run = await sayso.user.start(f"{name} {steps}", agent="reader")
    await sayso.user.result(run)
    marks = sayso.traced()[name]
    if len(marks) != 2 * (steps + 1):
        raise WrongResult(f"The model was asked {len(marks) / 2:g} times in {steps} steps.")
    gaps = zip(marks[1:-1:2], marks[2::2], strict=True)
    return run, [(asked - replied) / 1e6 for replied, asked in gaps]
