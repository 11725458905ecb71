"""Holding an agent's shared resources open for as long as a worker serves."""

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
async def entered(agent: str, lifespan: Lifespan) -> AsyncIterator[Any]:
    """Enter and leave a lifespan in one task on the tools' loop, to which its pools belong."""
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
        raise ConfigError(f"Agent {agent!r}: its `lifespan` failed. {cause}")
    try:
        yield yielded.result()
    finally:
        if not stop.done():
            stop.set_result(None)
        try:
            await holder
        except Exception:
            log.exception("The lifespan of %s failed as it ended.", agent)
