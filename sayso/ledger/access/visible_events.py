"""Filtering a run's timeline down to what one viewer may see.

Seeing a run is not enough for an event about a request, or about a call that has a request: the
viewer must also see that request. `visibility` has both rules.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from datetime import datetime

import sqlalchemy as sa

from sayso.core.people.principals import Principal
from sayso.core.runs.run import Event
from sayso.core.runs.withholding import for_reviewer
from sayso.ledger.access.visibility import (
    Relation,
    relations_of,
    relations_of_owners,
    relations_of_requests,
)
from sayso.ledger.db.batching import batched
from sayso.ledger.db.database import Store, Tx
from sayso.ledger.db.schema import requests

_Relations = dict[Relation, datetime]
"""The relations of a run or request, each with the time when the run or request was created."""


class VisibleEvents(Store):
    async def for_viewer(self, viewer: Principal, events: Sequence[Event]) -> list[Event]:
        """Return the events as the viewer sees them.

        The caller checks that the viewer sees the runs.
        """
        if viewer.admin:
            return list(events)
        mine = relations_of(viewer)

        def is_mine(relations: _Relations) -> bool:
            shared = (relation for relation in mine if relation in relations)
            return any(
                how == "asked" or viewer.was(name, relations[how, name]) for how, name in shared
            )

        seen = await asyncio.gather(*(self._one(event, is_mine) for event in events))
        return [event for event in seen if event]

    async def _one(self, event: Event, is_mine: Callable[[_Relations], bool]) -> Event | None:
        if event.run_id is None or is_mine(await self._owners(event.run_id) or {}):
            return event
        relations = None
        if event.request_id:
            relations = await self._of_request(event.request_id) or {}
        elif call_id := event.data.get("call_id"):
            relations = await self._of_call(call_id)
        return for_reviewer(event, None if relations is None else is_mine(relations))

    # Streams that are given the same events share these queries.

    @batched
    def _owners(self, tx: Tx, ids: Collection[str]) -> dict[str, _Relations]:
        return _grouped(tx, relations_of_owners(), ids)

    @batched
    def _of_request(self, tx: Tx, ids: Collection[str]) -> dict[str, _Relations]:
        return _grouped(tx, relations_of_requests(requests.c.id), ids)

    @batched
    def _of_call(self, tx: Tx, ids: Collection[str]) -> dict[str, _Relations]:
        return _grouped(tx, relations_of_requests(requests.c.call_id), ids)


def _grouped(tx: Tx, query: sa.Executable, keys: Collection[str]) -> dict[str, _Relations]:
    found: dict[str, _Relations] = defaultdict(dict)
    for key, how, name, created_at in tx.execute(query, {"keys": keys}):
        found[key][how, name] = created_at
    return dict(found)
