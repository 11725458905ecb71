"""What handlers work with."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from sayso.api.feed import Feed
from sayso.core.errors import NotFound, Unavailable
from sayso.core.people import Principal
from sayso.core.requests import Request as SaysoRequest
from sayso.core.runs import Run
from sayso.ledger import Ledger
from sayso.runtime.runtime import Runtime


@dataclass(frozen=True)
class Api:
    runtime: Runtime
    ledger: Ledger
    feed: Feed

    async def run(self, id: str, viewer: Principal) -> Run:
        """What a viewer may not see is not found."""
        if run := await self.ledger.runs.get(id, viewer):
            return run
        raise NotFound(f"There is no run {id!r} that {viewer.name} can see.")

    async def request(self, id: str, viewer: Principal) -> SaysoRequest:
        if request := await self.ledger.requests.get(id, viewer):
            return request
        raise NotFound(f"There is no request {id!r} that {viewer.name} can see.")

    async def note_if_unserved(
        self, kind: str, news: str, run_id: str | None, request_id: str | None = None
    ) -> None:
        """Say on the timeline why nothing is happening, if that is because no worker is up."""
        fleet = self.runtime.fleet
        with suppress(Unavailable):
            if not fleet.has_worker:
                await fleet.refresh()
            if not fleet.has_worker:
                await self.ledger.events.add(kind, news, run_id, request_id)


async def api_of(request: Request) -> Api:
    api: Api = request.app.state.api
    return api


ApiDep = Annotated[Api, Depends(api_of)]
