"""Deciding several requests at once. Each is shown whole first, and each gets its own result."""

import asyncio
from collections.abc import Iterable

from fastapi import Response

from sayso.api.inbox import sending
from sayso.api.inbox.sending import Notice
from sayso.api.inbox.standing import actions
from sayso.api.inbox.visits import Visit, VisitDep, page_router
from sayso.core.errors import Invalid, SaysoError, TooLarge
from sayso.core.requests import Request

router = page_router()

_MOST = 50


@router.get("/review")
async def review(visit: VisitDep) -> Response:
    requests = await _requests(visit, visit.query.getlist("id"))
    rows = [(request, actions(request, visit.person, visit.now)) for request in requests]
    return await visit.page("review.html", rows=rows)


@router.post("/review")
async def decide(visit: VisitDep) -> Response:
    action, note = visit.typed("action"), visit.typed("note").strip() or None
    if action not in ("approve", "reject"):
        raise Invalid("The form names no action. Open the page again.")

    async def one(request: Request) -> tuple[Request, Notice, str]:
        seen = visit.typed(f"revision {request.id}")
        try:
            if action == "approve":
                sent = await sending.send(visit, request.id, "approve", seen, comment=note)
            else:
                sent = await sending.send(visit, request.id, "reject", seen, reason=note)
        except SaysoError as error:
            if error.status != 503:
                request = await visit.api.request(request.id, visit.person)
            return request, sending.refused(visit, error, request), f"/requests/{request.id}"
        return request, sent.notice, sent.address

    requests = await _requests(visit, visit.form.getlist("id"))
    return await visit.page("results.html", rows=await asyncio.gather(*map(one, requests)))


async def _requests(visit: Visit, ids: Iterable[str]) -> list[Request]:
    chosen = dict.fromkeys(ids)
    if len(chosen) > _MOST:
        raise TooLarge(f"{len(chosen)} requests are selected, and the limit is {_MOST} at once.")
    return [await visit.api.request(id, visit.person) for id in chosen]
