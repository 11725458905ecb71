"""Finishing an upgrade of the ledger, deleting expired links, and applying `retention`."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from sayso.core.text import counted
from sayso.runtime.background import repeating
from sayso.runtime.retention import erase_ended_before
from sayso.runtime.runtime import Runtime

log = logging.getLogger(__name__)

FIRST_PASS_SECONDS, PASS_SECONDS = 5, 60
# A start may wait this long for a worker to record it, however short the retention.
_ORPHAN_AGE = timedelta(days=30)


@asynccontextmanager
async def running(runtime: Runtime) -> AsyncIterator[None]:
    ledger = runtime.ledger

    async def one_pass() -> None:
        if not ledger.chain_has_begun:  # An earlier release was still running at the last try.
            await ledger.migrate()
        while await ledger.links.drop_expired():
            pass
        if not (ledger.chain_has_begun and (seconds := runtime.config.retention)):
            return
        now = await runtime.now()
        if count := await erase_ended_before(ledger, now - timedelta(seconds=seconds)):
            log.info("Retention erased %s.", counted(count, "record"))
        while await ledger.erasure.drop_orphans(now - max(timedelta(seconds=seconds), _ORPHAN_AGE)):
            pass

    async with repeating(PASS_SECONDS, one_pass, "apply retention", first=FIRST_PASS_SECONDS):
        yield
