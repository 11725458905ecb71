"""Rules suggested from half of a trace's tasks, and tried on the other half."""

import random
from argparse import Namespace
from statistics import median

from benchmarks import traces
from benchmarks.report import Section, Spread, Target
from sayso.core.calls.verdicts import Call
from sayso.core.requests.precedents import Precedent
from sayso.policy import Policy
from sayso.policy.suggesting.suggestions import suggest


def _trial(tasks: list[list[Precedent]]) -> tuple[float, int, int, int]:
    """Return the % of prompts removed, the wrong calls allowed, those there were, and the rules."""
    half = len(tasks) // 2
    past, rest = ([each for task in part for each in task] for part in (tasks[:half], tasks[half:]))
    rules = [each.rule for each in suggest(Policy(), past).suggestions]
    pasted = Policy.from_document({"rules": rules})
    allowed = [each for each in rest if pasted.assess(each.call).effect == "allow"]
    wrong = (sum(not each.approved for each in calls) for calls in (allowed, rest))
    return 100 * len(allowed) / len(rest), *wrong, len(rules)


async def measure(options: Namespace) -> Section:
    rows, targets = [], []
    for name, calls in traces.read(options.trace):
        if "expected" not in calls[0]:
            continue
        # A session is `model/task/trial`. The same task must not be on both sides.
        by_task: dict[str, list[Precedent]] = {}
        for line in calls:
            call = Call(agent="support", tool=line["tool"], arguments=line["arguments"])
            decided = Precedent(call, call.arguments, line["expected"] is not False)
            by_task.setdefault(line["session"].split("/")[-2], []).append(decided)
        tasks = list(by_task.values())
        shuffles = (random.Random(seed).sample(tasks, len(tasks)) for seed in range(options.splits))
        removed, allowed, wrong, rules = zip(*map(_trial, shuffles), strict=True)
        row = {"trace": name, "tasks": len(tasks), "rules": Spread(rules)}
        row |= {"prompts removed, %": Spread(removed), "least, %": min(removed)}
        row |= {"wrong writes in a half": Spread(wrong), "allowed, in all halves": sum(allowed)}
        rows.append(row)
        targets.append(Target(f"Prompts of {name} removed", median(removed), "%", 75, 90, True))
        targets.append(Target(f"Wrong writes of {name} allowed", sum(allowed), "calls", 0))
    about = (
        f"{options.splits} random halvings, starting from a policy that asks about everything. "
        "The reviewer rejects a call whose `expected` is false, and approves any other."
    )
    return Section(about if rows else "No `--trace` has `expected`.", targets, rows)
