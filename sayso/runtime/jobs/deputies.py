"""The job that finds pending requests for new deputies, and sends the deputies their notices."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from sayso.core.people.principals import Principal
from sayso.core.requests import notices
from sayso.core.runs.run import Event
from sayso.core.wire import outbox
from sayso.runtime.background import attempt, repeating
from sayso.runtime.deputies import show_waiting
from sayso.runtime.runtime import Runtime

_JOB = "delegations"
KINDS = ("request.delegated", "request.reassigned")
_PASS_SECONDS = 1


@asynccontextmanager
async def running(runtime: Runtime) -> AsyncIterator[None]:
    caught_up: set[Principal] = set()

    async def one_pass() -> None:
        # The API does this when it stores an absence. But that API may have been interrupted, or
        # the absent person may have joined a group since.
        present = set(runtime.roster.deputies)
        for deputy in present - caught_up:
            if await attempt(partial(show_waiting, runtime, deputy), "find a deputy's requests"):
                caught_up.add(deputy)
        caught_up.intersection_update(present)
        if runtime.config.policy.delegates:
            await tell(runtime)

    await runtime.ledger.cursors.begin(_JOB)
    async with repeating(_PASS_SECONDS, one_pass, "tell deputies"):
        yield


async def tell(runtime: Runtime) -> None:
    """Start a notice for each delegation or reassignment that no worker has handled yet."""
    await runtime.ledger.cursors.consume(_JOB, KINDS, partial(_start_notices, runtime))


async def _start_notices(runtime: Runtime, delegations: list[Event]) -> None:
    for event in delegations:
        state = await runtime.ledger.requests.state(str(event.request_id))
        for notice in notices.of_delegation(event, state) if state else ():
            await runtime.courier.deliver(outbox.notice(notice))
