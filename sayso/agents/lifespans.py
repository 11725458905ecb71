"""Entering an agent's `lifespan`, which keeps shared resources open while a worker runs."""

import asyncio
import inspect
import logging
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from sayso.agents.user_code import invoke
from sayso.core.errors import ConfigError
from sayso.core.masking.masks import scrub
from sayso.core.wording.text import describe

log = logging.getLogger(__name__)

Lifespan = Callable[[], AbstractAsyncContextManager[Any] | AsyncIterator[Any]]


@asynccontextmanager
async def entered(
    agent: str, lifespan: Lifespan, what: str = "its `lifespan`"
) -> AsyncIterator[Any]:
    """Enter a lifespan, and yield its value. Raises `ConfigError` if it fails to start.

    The lifespan is entered and left in a single task on the event loop of async tools, because a
    connection pool works only on the loop that created it.
    """
    yielded, stop = Future[Any](), Future[None]()
    opening: Any = lifespan
    if inspect.isasyncgenfunction(lifespan):
        opening = asynccontextmanager(lifespan)

    async def hold() -> None:
        manager = opening()
        if not isinstance(manager, AbstractAsyncContextManager):
            if inspect.iscoroutine(manager):
                manager.close()
            raise TypeError("it must be an async context manager function, which yields once")
        async with manager as deps:
            yielded.set_result(deps)
            await asyncio.wrap_future(stop)

    holder = asyncio.create_task(invoke(f"the lifespan of {agent}", hold))
    try:
        await asyncio.wait([holder, asyncio.wrap_future(yielded)], return_when="FIRST_COMPLETED")
    except asyncio.CancelledError:
        holder.cancel()
        raise
    if holder.done():
        cause = scrub(describe(holder.exception() or RuntimeError("it ended at once")), ())
        raise ConfigError(f"Agent {agent!r}: {what} failed. {cause}")
    try:
        yield yielded.result()
    finally:
        if not stop.done():
            stop.set_result(None)
        try:
            await holder
        except Exception:
            log.exception("The lifespan of %s failed as it ended.", agent)
