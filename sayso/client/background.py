"""An event loop on a background thread, which runs the coroutines of blocking callers."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

R = TypeVar("R")

_CLEAN_UP_SECONDS = 6
# Keyed by process id, because a forked child inherits the loop but not its thread.
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def wait_for(work: Coroutine[Any, Any, R]) -> R:
    """Run a coroutine and block until it ends. Safe in any thread, even inside a running loop."""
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
        # After Ctrl-C, cancel the work so that it cannot claim an approval. Then give it time to
        # withdraw its request before the program exits.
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
