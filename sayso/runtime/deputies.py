"""Showing requests to deputies, and telling those who now vote in someone's place.

A request is saved and then looks for deputies. An absence is saved and then looks for requests. So
whichever comes second finds the other.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from sayso.core import notices
from sayso.core.people import Principal
from sayso.core.requests import RequestState
from sayso.ledger.people import stood_for
from sayso.runtime.background import attempt, in_background
from sayso.runtime.notices import start_notice
from sayso.runtime.runtime import Runtime

_JOB = "delegations"
KINDS = ("request.delegated", "request.reassigned")
_PASS_SECONDS = 1
_AT_ONCE = 100


async def show_request(runtime: Runtime, state: RequestState) -> None:
    """Show a request that has just been saved to the deputies of those whom it asks."""
    if state.pending and any(rule.delegation for rule in state.unmet):
        roster = await runtime.people.fresh()
        if deputies := [each for each in roster.deputies if stood_for(state, each)]:
            # After a reassignment, no notice of the request's own is on its way.
            await runtime.ledger.people.show([state.id], deputies, bool(state.reassignments))


async def show_waiting(runtime: Runtime, deputy: Principal) -> None:
    ids = await runtime.ledger.people.unseen_by(deputy)
    for start in range(0, len(ids), _AT_ONCE):
        await runtime.ledger.people.show(ids[start : start + _AT_ONCE], [deputy], True)


async def tell(runtime: Runtime) -> None:
    """Start a notice for each delegation on the timelines, from where the last worker stopped."""
    if unread := await runtime.ledger.cursors.unread(_JOB, KINDS):
        for event in unread[0]:
            state = await runtime.ledger.requests.state(str(event.request_id))
            for notice in notices.of_delegation(event, state) if state else ():
                await start_notice(runtime, notice)
        await runtime.ledger.cursors.advance(_JOB, unread[1])


@asynccontextmanager
async def telling_deputies(runtime: Runtime) -> AsyncIterator[None]:
    async def follow() -> None:
        shown: set[Principal] = set()
        while True:
            await asyncio.sleep(_PASS_SECONDS)
            # An absent person may have joined a group, or their own API may have been cut off.
            present = set(runtime.roster.deputies)
            for deputy in present - shown:
                if await attempt(
                    partial(show_waiting, runtime, deputy), "find a deputy's requests"
                ):
                    shown.add(deputy)
            shown &= present
            if runtime.config.policy.delegates:
                await attempt(partial(tell, runtime), "tell deputies")

    await runtime.ledger.cursors.begin(_JOB)
    async with in_background(follow()):
        yield
