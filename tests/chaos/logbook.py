"""What tools and dying processes write down, where Sayso never looks."""

import json
import os
import signal
import time
from collections import Counter
from pathlib import Path

AFTER_PAYING = "worker killed after paying"
IN_A_READ = "worker killed in a joined read"
BETWEEN_STEPS = "worker killed between joined steps"
BEFORE_SIGNAL = "api killed between commit and signal"
SLOW_CLOCK, FAST_CLOCK = "tool run on a slow clock", "tool run on a fast clock"
UNSIGNALLED = "unsignalled"
"""How the id of a run begins, if the API is to die before it signals the run's approval."""
HURRIED = "CHAOS_HURRIED"
"""The variable that tells a process to shorten the intervals that have no setting."""
_WRONG_BY_SECONDS = 300


def folder():
    """The logbook of the cluster that this process belongs to."""
    return Path(os.environ["CHAOS_LOGBOOK"])


def write(folder, **effect):
    # The monotonic clock is the whole machine's, so it tells the true time in any process.
    line = json.dumps({**effect, "clock": time.time(), "tick": time.monotonic()})
    # One unbuffered append, so that a kill leaves a whole line or none.
    with (folder / "tools.jsonl").open("ab", buffering=0) as log:
        log.write(line.encode() + b"\n")


def effects(folder):
    """Each has its true time as `at`, and its process's time as `clock`."""
    log, epoch = folder / "tools.jsonl", time.time() - time.monotonic()
    lines = log.read_text().splitlines() if log.exists() else []
    return [effect | {"at": effect["tick"] + epoch} for effect in map(json.loads, lines)]


def die_once(fault, id):
    """SIGKILL this process, unless some process has died of this fault for this id."""
    try:
        (folder() / f"{fault}@{id}").touch(exist_ok=False)
    except FileExistsError:
        return
    os.kill(os.getpid(), signal.SIGKILL)


def faults(folder):
    """Count the faults that only the processes themselves saw."""
    found = Counter(path.name.partition("@")[0] for path in folder.glob("*@*"))
    for effect in effects(folder):
        if abs(wrong_by := effect["clock"] - effect["at"]) > _WRONG_BY_SECONDS:
            found[FAST_CLOCK if wrong_by > 0 else SLOW_CLOCK] += 1
    return found
