"""Work that goes on beside a process's main job."""

import asyncio
import gc
import logging
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, TypeVar

from sayso.core.errors import Unavailable

log = logging.getLogger(__name__)

T = TypeVar("T")
_USUAL_TURN_SECONDS, _SHORT_TURN_SECONDS = sys.getswitchinterval(), 0.0002
_USUAL_THRESHOLDS = gc.get_threshold()
_computing: set[object] = set()


@asynccontextmanager
async def in_background(work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run a task for the length of the block."""
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()


def repeating(
    seconds: float,
    work: Callable[[], Awaitable[object]],
    purpose: str,
    *,
    first: float | None = None,
    wake: asyncio.Event | None = None,
) -> AbstractAsyncContextManager[None]:
    """Repeat work for the length of the block, with a pause before each round.

    `first` replaces the first pause, and setting `wake` cuts a pause short.
    """

    async def repeat(news: asyncio.Event) -> None:
        await wait_for_event(news, seconds if first is None else first)
        while True:
            await attempt(work, purpose)
            await wait_for_event(news, seconds)

    return in_background(repeat(wake or asyncio.Event()))


async def wait_for_event(news: asyncio.Event, seconds: float) -> None:
    """Wait for the event or the time, and leave the event clear."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await news.wait()
    news.clear()


async def attempt(work: Callable[[], Awaitable[object]], purpose: str) -> bool:
    """Do work, and return whether it succeeded. A failure is logged, and an outage in one line."""
    try:
        await work()
    except Exception as error:
        log.warning("Could not %s. %s", purpose, error, exc_info=not isinstance(error, Unavailable))
        return False
    return True


async def compute(work: Callable[..., T], *arguments: Any) -> T:
    """Run long Python code on a thread, so that the event loop hardly notices.

    Meanwhile threads switch more often, since each HTTP request waits for the GIL dozens of times.
    Full garbage collections are put off, since each one stops every thread.
    """
    _computing.add(this := object())
    sys.setswitchinterval(_SHORT_TURN_SECONDS)
    gc.set_threshold(*_USUAL_THRESHOLDS[:2], 1_000)
    try:
        return await asyncio.to_thread(work, *arguments)
    finally:
        _computing.discard(this)
        if not _computing:
            sys.setswitchinterval(_USUAL_TURN_SECONDS)
            gc.set_threshold(*_USUAL_THRESHOLDS)
