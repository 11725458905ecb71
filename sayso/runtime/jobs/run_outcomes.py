"""Telling the channels in `runs.notify` when a run ends.

A run can end in a process that has no config, or while no workflow code is running. But every
outcome is an event in the ledger, so workers follow those events, with a shared cursor.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from sayso.core.requests.notices import of_run_outcome
from sayso.core.runs.run import Event
from sayso.core.runs.timeline import RUN_OUTCOMES
from sayso.core.wire import outbox
from sayso.runtime.background import repeating
from sayso.runtime.runtime import Runtime

_JOB = "run endings"
_PASS_SECONDS = 1


@asynccontextmanager
async def running(runtime: Runtime) -> AsyncIterator[None]:
    await runtime.ledger.cursors.begin(_JOB)
    work = partial(pass_on_outcomes, runtime)
    async with repeating(_PASS_SECONDS, work, "pass on the ends of runs", first=0):
        yield


async def pass_on_outcomes(runtime: Runtime) -> None:
    async def pass_on(outcomes: list[Event]) -> None:
        tops = (outcome for outcome in outcomes if "parent_id" not in outcome.data)
        due = (
            each for outcome in tops for each in of_run_outcome(outcome, runtime.config.runs.notify)
        )
        await asyncio.gather(*(runtime.courier.deliver(outbox.notice(each)) for each in due))

    await runtime.ledger.cursors.consume(_JOB, RUN_OUTCOMES, pass_on)
