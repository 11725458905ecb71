"""The tools of every contender, and the timestamps that they leave for the load generator."""

import functools
import os
import time
from collections import defaultdict
from pathlib import Path

VARIABLE = "BENCH_TRACE"
MODEL_URL = "BENCH_MODEL_URL"
SLOTS = "BENCH_SLOTS"
# Each framework's own limit on a run's turns is raised to this, so that no `--reads` meets it.
MAX_TURNS = 100_000


async def look_up(order_id: str, line: int) -> str:
    """Read one line of an order."""
    note(read_key(order_id, line), time.time_ns())
    return order_line(order_id, line)


async def refund(order_id: str, amount: float) -> str:
    """Pay money back."""
    note(order_id, time.time_ns())
    return f"Refunded {order_id}."


def order_line(order_id: str, line: int) -> str:
    return f"Line {line} of {order_id} was delivered."


def read_key(order_id: str, line: int) -> str:
    return f"read {line} of {order_id}"


def note(key: str, nanoseconds: int) -> None:
    os.write(_file(), f"{key} {nanoseconds}\n".encode())


def read(path: Path) -> defaultdict[str, list[int]]:
    found = defaultdict(list)
    for line in path.read_text().splitlines() if path.exists() else ():
        key, _, nanoseconds = line.rpartition(" ")
        found[key].append(int(nanoseconds))
    return found


@functools.cache
def _file() -> int:
    return os.open(os.environ[VARIABLE], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
