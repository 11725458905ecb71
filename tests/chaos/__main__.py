"""Kill Sayso's parts at random while people decide, and check its promises afterwards."""

import argparse
import asyncio
import itertools
import math
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos import plans
from tests.chaos.report import figures, findings, keep
from tests.chaos.trial import trial

RUNS_PER_FAULT = 25
RUNS_PER_KILLER = 50
RUNS_PER_COPY_OF_THE_DRILLS = 500


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument(
        "--without-claim", action="store_true", help="remove the execution claim; must then fail"
    )
    parser.add_argument("--in-clear", action="store_true", help="use no encryption or signing key")
    options = parser.parse_args()
    if options.runs < len(plans.KILLERS):
        parser.error(f"--runs must be {len(plans.KILLERS)} or more")
    folder, began = Path(tempfile.mkdtemp(prefix="sayso-chaos-")), time.monotonic()

    def say(line):
        print(f"{time.monotonic() - began:5.0f} s  {line}", flush=True)

    say(f"Seed {options.seed}. The logs are in {folder}, and are kept if it fails.")
    drawn = [plans.draw(options.seed, n) for n in range(options.runs)]
    # However few the runs, each kind of fault comes up.
    killers = max(len(plans.KILLERS), options.runs // RUNS_PER_KILLER)
    for n, killer in zip(range(killers), itertools.cycle(plans.KILLERS)):
        place = n * options.runs // killers
        drawn[place] = killer(f"run-{place}")
    faults = plans.faults(options.seed, max(len(plans.FAULTS), options.runs // RUNS_PER_FAULT))
    copies = math.ceil(options.runs / RUNS_PER_COPY_OF_THE_DRILLS)
    prefix = "run-" if options.without_claim else ""
    how = {"without_claim": prefix, "encrypted": not options.in_clear, "copies": copies}
    work = trial(folder, drawn, seed=options.seed, faults=faults, say=say, **how)
    try:
        evidence = asyncio.run(work)
    except TimeoutError:
        sys.exit(f"FAILED: it ran out of time. The logs are in {folder}.")
    except KeyboardInterrupt:
        sys.exit(130)
    for name, figure in figures(evidence).items():
        print(f"{name}: {figure}")
    if found := findings(evidence):
        print(*found, sep="\n")
        keep(evidence, folder)
        sys.exit(f"FAILED with seed {options.seed}. See {folder}.")
    shutil.rmtree(folder)
    say("Every promise held.")


if __name__ == "__main__":
    main()
