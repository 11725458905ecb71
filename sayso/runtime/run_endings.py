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
from sayso.runtime.background import attempt, in_background
from sayso.runtime.notices import start_notice
from sayso.runtime.runtime import Runtime
from sayso.runtime.watcher import pause

_JOB = "run endings"
_PASS_SECONDS = 1
_CLOSING_SECONDS = 2
_AT_ONCE = 20


@asynccontextmanager
async def passing_on_endings(runtime: Runtime) -> AsyncIterator[None]:
    loop, news = asyncio.get_running_loop(), asyncio.Event()

    def on_commit(events: list[Event]) -> None:
        if any("parent_id" in event.data for event in events):  # A parent is waiting for this.
            loop.call_soon_threadsafe(news.set)

    async def follow() -> None:
        while True:
            await attempt(partial(pass_on_endings, runtime), "pass on the ends of runs")
            await pause(news, _PASS_SECONDS)

    await runtime.ledger.cursors.begin(_JOB)
    runtime.ledger.db.listeners.append(on_commit)
    try:
        async with in_background(follow()):
            yield
    finally:
        runtime.ledger.db.listeners.remove(on_commit)


async def pass_on_endings(runtime: Runtime) -> None:
    while unread := await runtime.ledger.cursors.unread(_JOB, RUN_ENDINGS):
        endings, last_id = unread
        for start in range(0, len(endings), _AT_ONCE):
            await asyncio.gather(*(_pass_on(runtime, e) for e in endings[start : start + _AT_ONCE]))
        await runtime.ledger.cursors.advance(_JOB, last_id)
        if len(endings) < _AT_ONCE:  # On a busy ledger there would always be a few more events.
            return


async def _pass_on(runtime: Runtime, ending: Event) -> None:
    run_id = str(ending.run_id)
    if parent_id := ending.data.get("parent_id"):
        await _until_closed(runtime, run_id)
        with suppress(RPCError):  # The parent has ended.
            async with runtime.temporal.calling() as client:
                await client.get_workflow_handle(parent_id).signal(SUB_RUN_ENDED_SIGNAL, run_id)
        return
    for notice in of_ending(ending, runtime.config.runs.notify):
        await start_notice(runtime, notice)


async def _until_closed(runtime: Runtime, run_id: str) -> None:
    """Give a child's workflow a moment to close, so that its parent's does not close first."""
    with suppress(RPCError, TimeoutError):
        async with asyncio.timeout(_CLOSING_SECONDS):
            while True:
                async with runtime.temporal.calling() as client:
                    if (await client.get_workflow_handle(run_id).describe()).close_time:
                        return
                await asyncio.sleep(0.03)
