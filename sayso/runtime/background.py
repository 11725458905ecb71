"""Work that goes on beside a process's main job."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from sayso.core.errors import Unavailable

log = logging.getLogger(__name__)


@asynccontextmanager
async def beside(work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run it for the length of the block."""
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()


async def every(seconds: float, work: Callable[[], Awaitable[None]], purpose: str) -> None:
    """A failure is logged, and the next round comes all the same."""
    while True:
        await asyncio.sleep(seconds)
        try:
            await work()
        except Exception as error:
            log.warning(
                "Could not %s. %s", purpose, error, exc_info=not isinstance(error, Unavailable)
            )
