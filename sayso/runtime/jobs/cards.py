"""Keeping cards, the messages that channels have posted about requests, up to date.

A card also shows partial votes and the call's progress. The call may run outside Sayso, or end
after its workflow has closed. So workers follow the ledger's events, with a shared cursor.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from sayso.core.ids import derive
from sayso.core.requests.notices import Notice
from sayso.core.runs.run import Event
from sayso.core.wire import outbox
from sayso.runtime.background import repeating
from sayso.runtime.runtime import Runtime

_JOB = "cards"
# Slack allows about one update a second. All changes within a pass become one update.
_PASS_SECONDS = 1


@asynccontextmanager
async def running(runtime: Runtime) -> AsyncIterator[None]:
    async def one_pass() -> None:
        if channels := {name for name, each in runtime.config.channels.items() if each.amends}:
            await runtime.ledger.cursors.consume(_JOB, None, partial(_update, runtime, channels))

    await runtime.ledger.cursors.begin(_JOB)
    async with repeating(_PASS_SECONDS, one_pass, "update cards"):
        yield


async def _update(runtime: Runtime, channels: set[str], events: list[Event]) -> None:
    for state, event_id in await runtime.ledger.cards.changed_by(events):
        for channel in filter(channels.__contains__, state.channels):
            id = derive("msg", state.id, "updated", event_id, channel)
            notice = Notice(
                id=id, kind="updated", channel=channel, request_id=state.id, revision=state.revision
            )
            await runtime.courier.deliver(outbox.notice(notice))
