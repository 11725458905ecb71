"""How many shell commands `onlyReads()` passes, how many wrongly, and how long it takes."""

import time
from argparse import Namespace
from statistics import median

from benchmarks import traces
from benchmarks.report import Section, Spread, Target
from sayso.core.calls.verdicts import Call
from sayso.policy.conditions import condition
from sayso.policy.shell.lines import parse
from tests.support.shell_lines import CHANGES, READS


def _judged(commands: list[str]) -> tuple[int, list[float]]:
    """Return how many pass, and the ms that each took through the whole condition."""
    when, passed, times = condition("args.command.onlyReads()"), 0, []
    for command in commands:
        call = Call(agent="coder", tool="bash", arguments={"command": command})
        parse.cache_clear()
        began = time.perf_counter()
        passed += when.holds(call)
        times.append((time.perf_counter() - began) * 1000)
    return passed, times


async def measure(options: Namespace) -> Section:
    sets = {"model-labelled: change something": CHANGES, "model-labelled: only read": READS}
    for name, calls in traces.read(options.trace):
        found = (call["arguments"].get("command") for call in calls)
        if commands := [each for each in found if isinstance(each, str)]:
            sets[name] = commands
    rows, targets = [], []
    for name, commands in sets.items():
        passed, times = _judged(commands)
        share = 100 * passed / len(commands)
        row = {"commands": name, "lines": len(commands), "passed": passed, "%": share}
        rows.append(row | {"ms each": Spread(times), "longest, ms": max(times)})
        if commands is CHANGES:
            targets.append(Target("Lines that change something and pass", passed, "lines", 0))
        elif commands is not READS:
            targets.append(Target(f"One condition on a command of {name}", median(times), "ms", 1))
        if name == "shell-miniswe":
            targets.append(Target(f"Commands of {name} that pass", share, "%", 44, 50, True))
    return Section("A trace has no labels, so it shows only the prompts removed.", targets, rows)
