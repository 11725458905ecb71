"""Checking in a test that histories replay."""

from pathlib import Path

from sayso.client.background import wait_for
from sayso.replay import Found, in_files, replayed

__tracebackhide__ = True


def replay(*paths: str | Path) -> int:
    """Replay the history files, or folders of them, that `Harness.replay` or `sayso history` saved.

    Returns how many there were. Raises `AssertionError` if there are none, or naming each history
    that fails to replay.
    """
    return wait_for(check(in_files([Path(path) for path in paths])))


async def check(found: Found) -> int:
    faults = [each async for each in replayed(found)]
    if not faults:
        raise AssertionError("There was no history to replay. Name a file or a folder.")
    if failed := [f"  {name}: {fault}" for name, fault in faults if fault]:
        raise AssertionError("\n".join(["These histories do not replay:", *failed]))
    return len(faults)
