"""Starting the notices that no workflow starts.

A card must also follow partial votes and the call itself, which may run elsewhere or end after its
workflow has. So each worker reads the ledger's events for those, from where the last one stopped.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from sayso.core.ids import derive
from sayso.core.names import NOTICE_WORKFLOW
from sayso.core.notices import Notice
from sayso.ledger.cards import JOB
from sayso.runtime.background import every, in_background
from sayso.runtime.runtime import Runtime

# Slack allows about one update a second, and what happens within a pass makes only one.
_PASS_SECONDS = 1


async def start_notice(runtime: Runtime, notice: Notice) -> None:
    """Start a notice's workflow, unless it has ever been started."""
    with suppress(WorkflowAlreadyStartedError):
        async with runtime.temporal.calling() as client:
            await client.start_workflow(
                NOTICE_WORKFLOW,
                notice,
                id=notice.workflow_id,
                task_queue=runtime.settings.task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            )


@asynccontextmanager
async def updating_cards(runtime: Runtime) -> AsyncIterator[None]:
    await runtime.ledger.cursors.begin(JOB)
    async with in_background(every(_PASS_SECONDS, partial(_update, runtime), "update cards")):
        yield


def _amending(runtime: Runtime) -> set[str]:
    return {name for name, channel in runtime.config.channels.items() if channel.amends}


async def _update(runtime: Runtime) -> None:
    if not (channels := _amending(runtime)):
        return
    cards = runtime.ledger.cards
    while batch := await cards.outdated():
        for state, event_id in batch.requests:
            for channel in filter(channels.__contains__, state.channels):
                id = derive("msg", state.id, "updated", event_id, channel)
                notice = Notice(
                    id=id,
                    kind="updated",
                    channel=channel,
                    request_id=state.id,
                    revision=state.revision,
                )
                await start_notice(runtime, notice)
        await runtime.ledger.cursors.advance(JOB, batch.last_event_id)
