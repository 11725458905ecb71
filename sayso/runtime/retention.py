"""Erasing what has outlived the config's `retention`."""

import logging
import time
from datetime import datetime

from sayso.core.errors import Conflict, NotFound, Unreadable
from sayso.core.runs.erasure import name_of
from sayso.ledger import Ledger
from sayso.runtime.runtime import Runtime

log = logging.getLogger(__name__)

# Rewriting SQLite's file blocks writers, so rewrites are spaced to take at most 1/100 of the time.
_REWRITE_SHARE = 100


async def settle(runtime: Runtime) -> float | None:
    """Propose the longest retention that any live process has, and return the one in force."""
    wanted = [runtime.config.retention, *(each.retention for each in runtime.processes.live)]
    longest = None if None in wanted else max(filter(None, wanted))
    seconds, announcement = await runtime.ledger.retention.settle(longest, await runtime.now())
    if announcement:
        log.warning("%s.", announcement)
    return seconds


class OldCopies:
    """Clears a SQLite ledger's file and log of the rows that retention has erased."""

    def __init__(self, ledger: Ledger) -> None:
        self._db, self._not_before = ledger.db, 0.0
        self.are_left = False

    async def drop(self) -> None:
        if self.are_left and (began := time.monotonic()) >= self._not_before:
            await self._db.run(self._db.drop_old_copies, self._db.writers, None)
            self._not_before = began + (time.monotonic() - began) * _REWRITE_SHARE
            self.are_left = False


async def erase_ended_before(ledger: Ledger, moment: datetime) -> int:
    """Erase the runs and external requests that ended before `moment`, and return how many.

    Anything that cannot be erased yet is left for the next pass.
    """
    count = 0
    async for owner in ledger.erasure.ended_before(moment):
        try:
            count += len((await ledger.erasure.erase(owner, "retention")).owners)
        except Conflict as error:
            # Any other conflict is harmless: a follow-up needs the run, or a reset has revived it.
            if error.code == "tampered":
                log.error("Retention did not erase it. %s", error)
        except (NotFound, Unreadable, ValueError) as error:
            cause = "One of its rows is damaged." if isinstance(error, ValueError) else error
            log.error("Retention could not erase the %s. %s", name_of(owner), cause)
    if count:
        await ledger.erasure.drop_unowned()
    return count
