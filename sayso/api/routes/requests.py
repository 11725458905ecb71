from typing import Any

from fastapi import Response

from sayso.api.replies import Page, Request
from sayso.api.routing import Caller, Limit, Wait, v1_router
from sayso.core.people.principals import Principal
from sayso.core.requests.decisions import Approval, Body, Reassignment, Rejection, Reply
from sayso.core.requests.state import RequestStatus
from sayso.core.runs.run import Cursor
from sayso.runtime.http.depends import RuntimeDep
from sayso.runtime.runtime import Runtime
from sayso.services import requests
from sayso.services.decisions import decide

router = v1_router("requests")

_DECISION: dict[str, Any] = {
    "response_model": Request,
    "responses": {
        202: {"model": Request, "description": "An edit or a form, which no worker has checked yet"}
    },
}


@router.get("/requests", response_model=Page[Request])
async def list_requests(
    runtime: RuntimeDep,
    caller: Caller,
    status: RequestStatus | None = None,
    run_id: str | None = None,
    tool: str | None = None,
    agent: str | None = None,
    q: str | None = None,
    wait: Wait = 0,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Response:
    """List requests: pending ones soonest deadline first, others newest first.

    With `wait`, an empty list is held until something matches or the time is up.
    """
    query = {"status": status, "run_id": run_id, "tool": tool, "agent": agent, "q": q}
    page = await requests.list_requests(runtime, caller, wait, limit=limit, cursor=cursor, **query)
    return Page[Request].of(page)


@router.get("/requests/{id}", response_model=Request)
async def get_request(
    runtime: RuntimeDep, caller: Caller, id: str, wait: Wait = 0, wait_call: Wait = 0
) -> Response:
    """Read a request. With `wait`, hold the reply until it is settled or the time is up.

    With `wait_call`, then hold an approved one until its call has ended or is asked about again.
    """
    request = await requests.get_request(runtime, caller, id, wait)
    return Request.of(await requests.await_call(runtime, request, wait_call))


@router.post("/requests/{id}/approve", **_DECISION)
async def approve(runtime: RuntimeDep, caller: Caller, id: str, body: Approval) -> Response:
    """Approve a call. The request stays `pending` while more votes are needed."""
    return await _decide(runtime, id, caller, body)


@router.post("/requests/{id}/reject", **_DECISION)
async def reject(runtime: RuntimeDep, caller: Caller, id: str, body: Rejection) -> Response:
    """Reject a call, or decline a question."""
    return await _decide(runtime, id, caller, body)


@router.post("/requests/{id}/reply", **_DECISION)
async def answer(runtime: RuntimeDep, caller: Caller, id: str, body: Reply) -> Response:
    """Answer a question, with text or with the `value` of a form or of several choices."""
    return await _decide(runtime, id, caller, body)


@router.post("/requests/{id}/reassign", **_DECISION)
async def reassign(runtime: RuntimeDep, caller: Caller, id: str, body: Reassignment) -> Response:
    """Hand the caller's seat to someone else. An admin may hand on that of the person in `from`."""
    return await _decide(runtime, id, caller, body)


async def _decide(runtime: Runtime, id: str, caller: Principal, body: Body) -> Response:
    decided = await decide(runtime, id, caller, body, "api")
    return Request.of(decided.request, 200 if decided.confirmed else 202)
