"""Child processes that do not outlive this one."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

_PR_SET_PDEATHSIG = 1


def spawn(
    command: Sequence[str | os.PathLike[str]],
    *,
    death_signal: int = signal.SIGKILL,
    **options: Any,
) -> subprocess.Popen[Any]:
    """Start `command` with `subprocess.Popen`'s options.

    The child has its own session, so Ctrl-C reaches only us and we choose the order of stopping.
    On Linux it gets `death_signal` when this process ends, even by `kill -9`.
    """
    started: Future[subprocess.Popen[Any]] = Future()
    options.setdefault("stdin", subprocess.DEVNULL)

    # Linux sends the signal when the *thread* that forked ends, so that thread waits for the child.
    def parent() -> None:
        try:
            child = subprocess.Popen(
                command,
                start_new_session=True,
                preexec_fn=_die_with_parent(death_signal),
                **options,
            )
        except Exception as error:
            started.set_exception(error)
        else:
            started.set_result(child)
            child.wait()

    threading.Thread(target=parent, name=f"parent of {command[0]}", daemon=True).start()
    return started.result()


def stop(child: subprocess.Popen[Any], *, grace: float, first: int = signal.SIGTERM) -> None:
    """Ask `child` to end, kill it after `grace` seconds, and return once it has gone."""
    try:
        child.send_signal(first)
        with suppress(subprocess.TimeoutExpired):
            child.wait(grace)
    finally:
        child.kill()
        child.wait()


def _die_with_parent(death_signal: int) -> Callable[[], None] | None:
    if sys.platform != "linux":
        return None
    # Look up `prctl` before the fork. Another thread may hold the dynamic loader's lock at the
    # fork, and a lookup in the child would then deadlock.
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def in_child() -> None:
        prctl(_PR_SET_PDEATHSIG, int(death_signal))
        if os.getppid() != parent:
            os._exit(1)

    return in_child
