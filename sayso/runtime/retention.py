"""Erasing what has outlived the config's `retention`, and finishing an upgrade of the ledger."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime, timedelta

from sayso.core.erasure import name_of
from sayso.core.errors import Conflict, NotFound, Unreadable
from sayso.core.text import counted
from sayso.ledger import Ledger
from sayso.runtime.background import every, in_background
from sayso.runtime.runtime import Runtime

log = logging.getLogger(__name__)

FIRST_PASS_SECONDS, PASS_SECONDS = 5, 60
# A start may wait this long for a worker to record it, however short the retention.
_ORPHAN_AGE = timedelta(days=30)


async def erase_ended_before(ledger: Ledger, moment: datetime) -> int:
    """Return how many were erased. One that cannot be is left for the next pass."""
    count = 0
    async for owner in ledger.erasure.ended_before(moment):
        try:
            count += len((await ledger.erasure.erase(owner, "retention")).owners)
        except Conflict as error:
            if error.code == "tampered":  # Otherwise a follow-up needs it, or it was just revived.
                log.error("Retention did not erase it. %s", error)
        except (NotFound, Unreadable, ValueError) as error:
            cause = "One of its rows is damaged." if isinstance(error, ValueError) else error
            log.error("Retention could not erase the %s. %s", name_of(owner), cause)
    if count:
        await ledger.erasure.drop_unowned()
    return count


@asynccontextmanager
async def keeping_house(runtime: Runtime) -> AsyncIterator[None]:
    ledger = runtime.ledger

    async def one_pass() -> None:
        if not ledger.vouches:  # An earlier release was still running at the last try.
            await ledger.migrate()
        while await ledger.links.drop_expired():
            pass
        if not (ledger.vouches and (seconds := runtime.config.retention)):
            return
        now = await runtime.now()
        if count := await erase_ended_before(ledger, now - timedelta(seconds=seconds)):
            log.info("Retention erased %s.", counted(count, "record"))
        while await ledger.erasure.drop_orphans(now - max(timedelta(seconds=seconds), _ORPHAN_AGE)):
            pass

    async with in_background(every(PASS_SECONDS, one_pass, "apply retention", FIRST_PASS_SECONDS)):
        yield
