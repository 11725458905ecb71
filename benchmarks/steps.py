"""Whether a step costs more late in a long run than early."""

from argparse import Namespace
from statistics import median

from benchmarks import history, lab
from benchmarks.report import Section, Spread, Target
from benchmarks.users import WrongResult


async def measure(options: Namespace) -> Section:
    early, late = options.step // 10, options.step
    reach = early // 2
    steps = late + reach
    async with lab.opened() as bench:
        sayso = await bench.sayso(split=options.split)
        # Without a warm-up the early steps would be slow, and the ratio too kind.
        await _long_run(sayso, "warm-up", early)
        with lab.profiling(sayso, options.profile, "steps"):
            runs = [await _long_run(sayso, f"long-{n}", steps) for n in range(options.repeats)]
        size = await history.size_of(bench.temporal_address, runs[0][0])
    before, after = (
        [each for _, times in runs for each in times[middle - reach : middle + reach]]
        for middle in (early, late)
    )
    rows = [
        {
            "figure": f"ms a step, steps {early - reach + 1} to {early + reach}",
            "value": Spread(before),
        },
        {"figure": f"ms a step, steps {late - reach + 1} to {steps}", "value": Spread(after)},
        *({"figure": f"history of one run: {name}", "value": n} for name, n in size.items()),
        {"figure": "history: bytes a step", "value": size["bytes"] / steps},
    ]
    name = f"Time per step at step {late} against step {early}"
    about = (
        f"{options.repeats} runs of {steps} steps, one at a time. Each step is one read-only call "
        "with a 4 KB result, timed from the model's reply to its next request."
    )
    return Section(about, [Target(name, median(after) / median(before), "times", 2, 1.2)], rows)


async def _long_run(sayso: lab.Contender, name: str, steps: int) -> tuple[str, list[float]]:
    """The run's id, and the milliseconds of each step."""
    run = await sayso.user.start(f"{name} {steps}", agent="reader")
    await sayso.user.result(run)
    marks = sayso.traced()[name]
    if len(marks) != 2 * (steps + 1):
        raise WrongResult(f"The model was asked {len(marks) / 2:g} times in {steps} steps.")
    gaps = zip(marks[1:-1:2], marks[2::2], strict=True)
    return run, [(asked - replied) / 1e6 for replied, asked in gaps]
