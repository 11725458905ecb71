"""Cutting a run's timeline down to what one viewer may see of it.

`visibility` says who sees a run, and who sees a request. An event of a request, or of a call that
has one, needs the second as well as the first.
"""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from sayso.core.people import Principal
from sayso.core.runs import Event
from sayso.core.withholding import for_reviewer
from sayso.ledger.batching import batched
from sayso.ledger.database import Store, Tx
from sayso.ledger.schema import requests
from sayso.ledger.visibility import Tie, ties_of, ties_of_owners, ties_of_requests


class VisibleEvents(Store):
    async def for_viewer(self, viewer: Principal, events: Sequence[Event]) -> list[Event]:
        """Return the events as the viewer sees them. The viewer must see their runs."""
        if viewer.admin:
            return list(events)
        mine = ties_of(viewer)
        seen = await asyncio.gather(*(self._one(event, mine) for event in events))
        return [event for event in seen if event]

    async def _one(self, event: Event, mine: set[Tie]) -> Event | None:
        if event.run_id is None or mine & (await self._owners(event.run_id) or set()):
            return event
        ties = None
        if event.request_id:
            ties = await self._of_request(event.request_id) or set()
        elif call_id := event.data.get("call_id"):
            ties = await self._of_call(call_id)
        return for_reviewer(event, None if ties is None else bool(mine & ties))

    # Streams that are given the same events share these queries.

    @batched
    def _owners(self, tx: Tx, ids: Collection[str]) -> dict[str, set[Tie]]:
        return _grouped(tx, ties_of_owners(), ids)

    @batched
    def _of_request(self, tx: Tx, ids: Collection[str]) -> dict[str, set[Tie]]:
        return _grouped(tx, ties_of_requests(requests.c.id), ids)

    @batched
    def _of_call(self, tx: Tx, ids: Collection[str]) -> dict[str, set[Tie]]:
        return _grouped(tx, ties_of_requests(requests.c.call_id), ids)


def _grouped(tx: Tx, query: sa.Executable, keys: Collection[str]) -> dict[str, set[Tie]]:
    found = defaultdict(set)
    for key, how, name in tx.execute(query, {"keys": keys}):
        found[key].add((how, name))
    return dict(found)
