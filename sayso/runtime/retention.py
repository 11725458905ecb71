"""Erasing what has outlived the config's `retention`."""

import logging
from datetime import datetime

from sayso.core.erasure import name_of
from sayso.core.errors import Conflict, NotFound, Unreadable
from sayso.ledger import Ledger

log = logging.getLogger(__name__)


async def erase_ended_before(ledger: Ledger, moment: datetime) -> int:
    """Erase the runs and external requests that ended before `moment`, and return how many.

    One that cannot be erased is left for the next pass.
    """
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
