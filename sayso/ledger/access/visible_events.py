"""Filtering a run's timeline down to what one viewer may see.

Seeing a run is not enough for an event about a request, or about a call that has a request: the
viewer must also see that request. `visibility` has both rules.

An event keeps the id of another run or request in its data only if the viewer may open that.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import get_args

import sqlalchemy as sa

from sayso.core.people.principals import Principal
from sayso.core.requests.state import RequestStatus
from sayso.core.runs import timeline
from sayso.core.runs.run import Event
from sayso.core.runs.withholding import for_reviewer
from sayso.ledger.access.visibility import (
    Relation,
    relations_of,
    relations_of_requests,
    relations_of_runs,
)
from sayso.ledger.db.batching import batched
from sayso.ledger.db.database import Store, Tx
from sayso.ledger.db.schema import events as stored
from sayso.ledger.db.schema import requests

_Relations = dict[Relation, datetime]
"""The relations of a run or request, each with the time when the run or request was created."""
_IsMine = Callable[[_Relations], bool]
_ENDINGS = [f"request.{status}" for status in get_args(RequestStatus) if status != "pending"]
_LAST_ENDING = (
    sa.select(stored)
    .where(stored.c.run_id == sa.bindparam("run_id"), stored.c.id < sa.bindparam("before"))
    .where(stored.c.kind.in_(_ENDINGS))
    .order_by(stored.c.id.desc())
    .limit(1)
)


class VisibleEvents(Store):
    async def for_viewer(self, viewer: Principal, events: Sequence[Event]) -> list[Event]:
        """Return the events as the viewer sees them.

        The caller checks that the viewer sees the runs.
        """
        if viewer.admin and all(event.kind != "subrun.settled" for event in events):
            return list(events)
        mine = relations_of(viewer)

        def is_mine(relations: _Relations) -> bool:
            shared = (relation for relation in mine if relation in relations)
            return viewer.admin or any(
                how == "asked" or viewer.was(name, relations[how, name]) for how, name in shared
            )

        seen = await asyncio.gather(*(self._as_seen(event, is_mine) for event in events))
        return [event for event in seen if event]

    async def _as_seen(self, event: Event, is_mine: _IsMine) -> Event | None:
        if (seen := await self._one(event, is_mine)) is None:
            return None
        if seen.kind == "subrun.settled" and (ending := await self._ending(str(seen.id))):
            seen = timeline.sub_run_settled(seen, await self._one(ending, is_mine))
        for key in seen.data.keys() & {"sub_run_id", "follow_up_id"}:
            if not is_mine(await self._of_run(seen.data[key]) or {}):
                seen = seen.but(data={k: v for k, v in seen.data.items() if k != key})
        return seen

    async def _one(self, event: Event, is_mine: _IsMine) -> Event | None:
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
        return _grouped(tx, relations_of_runs("started", "opened"), ids)

    @batched
    def _of_run(self, tx: Tx, ids: Collection[str]) -> dict[str, _Relations]:
        return _grouped(tx, relations_of_runs("started", "opened", "asked"), ids)

    @batched
    def _ending(self, tx: Tx, ids: Collection[str]) -> dict[str, Event]:
        """Find the sub-agent's event behind each of these `subrun.settled` events.

        One commit writes both, so it is the last end of a request before the other.
        """
        told = sa.select(stored.c.id, stored.c.data).where(stored.c.id.in_([*map(int, ids)]))
        found = {}
        for id, data in tx.execute(told).all():
            if row := tx.first(_LAST_ENDING, run_id=data.get("sub_run_id"), before=id):
                found[str(id)] = Event.model_validate(row._mapping)
        return found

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
