from typing import Any

from fastapi import Response

from sayso.api.context import Api, ApiDep
from sayso.api.deciding import decide
from sayso.api.routing import Caller, Limit, Wait, reply, v1_router
from sayso.core.decisions import Approval, Body, Rejection, Reply
from sayso.core.people import Principal
from sayso.core.requests import Request, RequestStatus
from sayso.core.runs import Page

router = v1_router("requests")

_DECISION: dict[str, Any] = {
    "response_model": Request,
    "responses": {202: {"model": Request, "description": "Stored; no worker has judged it yet"}},
}


@router.get("/requests", response_model=Page[Request])
async def list_requests(
    api: ApiDep,
    caller: Caller,
    status: RequestStatus | None = None,
    run_id: str | None = None,
    tool: str | None = None,
    agent: str | None = None,
    q: str | None = None,
    wait: Wait = 0,
    limit: Limit = 50,
    cursor: str | None = None,
) -> Response:
    """Pending requests come soonest deadline first, others newest first.

    With `wait`, an empty list is held until something matches or the time is up.
    """

    async def read() -> Page[Request]:
        filters = {"run_id": run_id, "tool": tool, "agent": agent, "q": q}
        return await api.ledger.requests.list(
            caller, status=status, limit=limit, cursor=cursor, **filters
        )

    return reply(
        await api.feed.until(run_id or "*", read, lambda p: p.items, wait, kinds="request.")
    )


@router.get("/requests/{id}", response_model=Request)
async def get_request(api: ApiDep, caller: Caller, id: str, wait: Wait = 0) -> Response:
    """With `wait`, the reply is held until the request is settled or the time is up."""
    return reply(
        await api.feed.until(id, lambda: api.request(id, caller), lambda r: not r.pending, wait)
    )


@router.post("/requests/{id}/approve", **_DECISION)
async def approve(api: ApiDep, caller: Caller, id: str, body: Approval) -> Response:
    """Approve a call. The request stays `pending` while more votes are needed."""
    return await _decide(api, id, caller, body)


@router.post("/requests/{id}/reject", **_DECISION)
async def reject(api: ApiDep, caller: Caller, id: str, body: Rejection) -> Response:
    """Reject a call, or decline a question."""
    return await _decide(api, id, caller, body)


@router.post("/requests/{id}/reply", **_DECISION)
async def answer(api: ApiDep, caller: Caller, id: str, body: Reply) -> Response:
    """Answer a question."""
    return await _decide(api, id, caller, body)


async def _decide(api: Api, id: str, caller: Principal, body: Body) -> Response:
    decided = await decide(api, id, caller, body, "api")
    return reply(decided.request, 200 if decided.confirmed else 202)
