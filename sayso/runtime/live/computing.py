"""Running long Python code, such as reading a large config, without stalling the event loop."""

import asyncio
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

T = TypeVar("T")

_SHORT_SWITCH_SECONDS = 0.0002


class _Tuning:
    """Interpreter settings that keep the event loop responsive while `compute` runs.

    Threads switch more often, because an HTTP request waits for the GIL dozens of times. Full
    garbage collections are put off, because they stop every thread.
    """

    def __init__(self) -> None:
        self._usual_interval, self._usual_thresholds = sys.getswitchinterval(), gc.get_threshold()
        self._running = 0

    @contextmanager
    def applied(self) -> Iterator[None]:
        self._running += 1
        sys.setswitchinterval(_SHORT_SWITCH_SECONDS)
        gc.set_threshold(*self._usual_thresholds[:2], 1_000)
        try:
            yield
        finally:
            self._running -= 1
            if not self._running:
                sys.setswitchinterval(self._usual_interval)
                gc.set_threshold(*self._usual_thresholds)


_tuning: _Tuning | None = None


def allow_tuning() -> None:
    """Let `compute` change the interpreter's settings. Call it only in Sayso's own processes."""
    global _tuning
    _tuning = _Tuning()


async def compute(work: Callable[..., T], *arguments: Any) -> T:
    with _tuning.applied() if _tuning else nullcontext():
        return await asyncio.to_thread(work, *arguments)
