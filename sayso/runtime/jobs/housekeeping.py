"""Deleting expired sign-ins, links and unattached files, and applying `retention`."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from sayso.core.wording.text import counted
from sayso.runtime import retention
from sayso.runtime.background import repeating
from sayso.runtime.runtime import Runtime

log = logging.getLogger(__name__)

FIRST_PASS_SECONDS, PASS_SECONDS = 5, 60
# A run's input is stored before the run itself is. If the run never appears, its input is deleted
# only after this long, however short the retention, since a worker may still record the run.
_ORPHAN_AGE = timedelta(days=30)


async def drop_expired(runtime: Runtime) -> None:
    """Delete what expires whatever `retention` is."""
    ledger = runtime.ledger
    while await ledger.links.drop_expired():
        pass
    while await ledger.files.drop_unattached(await runtime.now(), _ORPHAN_AGE):
        pass
    await ledger.drafts.drop_stale()


@asynccontextmanager
async def running(runtime: Runtime) -> AsyncIterator[None]:
    ledger, old_copies = runtime.ledger, retention.OldCopies(runtime.ledger)

    async def one_pass() -> None:
        await drop_expired(runtime)
        await runtime.processes.refresh()
        seconds = await retention.settle(runtime)
        # Erase nothing while a config is refused, because that file may set a longer retention.
        has_refused_config = any(process.config_fault for process in runtime.processes.live)
        if seconds and not has_refused_config:
            await erase(timedelta(seconds=seconds))
        await old_copies.drop()

    async def erase(age: timedelta) -> None:
        now = await runtime.now()
        if count := await retention.erase_ended_before(ledger, now - age):
            old_copies.are_left = True
            log.info("Retention erased %s.", counted(count, "record"))
        while await ledger.erasure.drop_orphans(now - max(age, _ORPHAN_AGE)):
            pass

    async with repeating(PASS_SECONDS, one_pass, "apply retention", first=FIRST_PASS_SECONDS):
        yield
