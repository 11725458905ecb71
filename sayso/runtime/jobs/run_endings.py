"""Passing on the end of each run: to its parent's workflow, or to the channels in `runs.notify`.

A run can end with no workflow code running, as when it is terminated. But every ending is an event
in the ledger, so each worker reads those, from where the last one stopped.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from temporalio.service import RPCError

from sayso.core.names import SUB_RUN_ENDED_SIGNAL
from sayso.core.notices import of_ending
from sayso.core.runs import Event
from sayso.core.timeline import RUN_ENDINGS
from sayso.runtime.background import repeating
from sayso.runtime.notices import start_notice
from sayso.runtime.runtime import Runtime

_JOB = "run endings"
_PASS_SECONDS = 1
_CLOSING_SECONDS = 2
_AT_ONCE = 20


@asynccontextmanager
async def running(runtime: Runtime) -> AsyncIterator[None]:
    loop, news = asyncio.get_running_loop(), asyncio.Event()

    def on_commit(events: list[Event]) -> None:
        if any("parent_id" in event.data for event in events):  # A parent is waiting for this.
            loop.call_soon_threadsafe(news.set)

    await runtime.ledger.cursors.begin(_JOB)
    work = partial(pass_on_endings, runtime)
    with runtime.ledger.db.on_commit(on_commit):
        async with repeating(_PASS_SECONDS, work, "pass on the ends of runs", first=0, wake=news):
            yield


async def pass_on_endings(runtime: Runtime) -> None:
    async def pass_on(endings: list[Event]) -> None:
        for start in range(0, len(endings), _AT_ONCE):
            await asyncio.gather(*(_pass_on(runtime, e) for e in endings[start : start + _AT_ONCE]))

    await runtime.ledger.cursors.consume(_JOB, RUN_ENDINGS, pass_on)


async def _pass_on(runtime: Runtime, ending: Event) -> None:
    run_id = str(ending.run_id)
    if parent_id := ending.data.get("parent_id"):
        await _until_closed(runtime, run_id)
        await runtime.temporal.signal_if_open(parent_id, SUB_RUN_ENDED_SIGNAL, run_id)
        return
    for notice in of_ending(ending, runtime.config.runs.notify):
        await start_notice(runtime, notice)


async def _until_closed(runtime: Runtime, run_id: str) -> None:
    """Give a child's workflow a moment to close, so that its parent's does not close first."""
    with suppress(RPCError, TimeoutError):
        async with asyncio.timeout(_CLOSING_SECONDS):
            while not (await runtime.temporal.describe(run_id)).close_time:  # noqa: ASYNC110
                await asyncio.sleep(0.03)
