"""One event loop on a thread of its own, where blocking callers' requests run."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

R = TypeVar("R")

_CLEAN_UP_SECONDS = 6
# By process, because a forked child has the loop but not its thread.
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def wait_for(work: Coroutine[Any, Any, R]) -> R:
    """Block until it is done. Safe from any thread, also one whose own loop is running."""
    started, over = threading.Event(), threading.Event()

    async def watched() -> R:
        started.set()
        try:
            return await work
        finally:
            over.set()

    future = asyncio.run_coroutine_threadsafe(watched(), _loop())
    try:
        return future.result()
    finally:
        # After Ctrl-C nothing may go on to claim an approval. The wait is for the work to withdraw
        # its request, which it could not do once the program had exited.
        if future.cancel() and started.is_set():
            over.wait(_CLEAN_UP_SECONDS)


def _loop() -> asyncio.AbstractEventLoop:
    if (pid := os.getpid()) not in _loops:
        new = asyncio.new_event_loop()
        if _loops.setdefault(pid, new) is new:
            threading.Thread(target=new.run_forever, name="sayso-client", daemon=True).start()
        else:
            new.close()
    return _loops[pid]
