"""Work that goes on beside a process's main job."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from sayso.core.errors import Unavailable

log = logging.getLogger(__name__)


@asynccontextmanager
async def in_background(work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run a task for the length of the block."""
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()


async def every(
    seconds: float, work: Callable[[], Awaitable[None]], purpose: str, first: float | None = None
) -> None:
    """Repeat work for ever, with a pause before each round. `first` replaces the first pause."""
    await asyncio.sleep(seconds if first is None else first)
    while True:
        await attempt(work, purpose)
        await asyncio.sleep(seconds)


async def attempt(work: Callable[[], Awaitable[None]], purpose: str) -> bool:
    """Do work, and return whether it succeeded. A failure is logged, and an outage in one line."""
    try:
        await work()
    except Exception as error:
        log.warning("Could not %s. %s", purpose, error, exc_info=not isinstance(error, Unavailable))
        return False
    return True
