"""Helpers for background tasks, periodic work and CPU-heavy work."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any

from sayso.core.errors import Unavailable

log = logging.getLogger(__name__)


@asynccontextmanager
async def in_background(work: Coroutine[Any, Any, object]) -> AsyncIterator[None]:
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
    """Wait until the event is set or `seconds` have passed, and then clear the event."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await news.wait()
    news.clear()


async def attempt(work: Callable[[], Awaitable[object]], purpose: str) -> bool:
    """Do work, and return whether it succeeded. Errors are logged, outages without a traceback."""
    try:
        await work()
    except Exception as error:
        log.warning("Could not %s. %s", purpose, error, exc_info=not isinstance(error, Unavailable))
        return False
    return True
