"""The routes that read and decide requests."""

from typing import Annotated, Any

from fastapi import Query, Response

from sayso.api.problems import with_headers
from sayso.api.replies import Message, Page, Request, Revelation
from sayso.api.routing import Caller, CallerOrEndUser, Cursor, Limit, Wait, v1_router
from sayso.core.people.principals import Principal
from sayso.core.requests.decisions import Approval, Body, Reassignment, Rejection, Reply
from sayso.core.requests.reveals import NewReveal
from sayso.core.requests.state import RequestStatus
from sayso.runtime.http.depends import RuntimeDep
from sayso.runtime.runtime import Runtime
from sayso.services import request_reads, reveals
from sayso.services.decisions import decide
from sayso.services.evidence import conversation_of

router = v1_router("requests")

_NOT_CACHED = {"Cache-Control": "no-store"}
_MAY_BE_QUEUED: dict[str, Any] = {
    "response_model": Request,
    "responses": {
        202: {
            "model": Request,
            "description": "An edit or a form is queued for a worker, and does not count yet.",
        }
    },
}


@router.get("/requests", response_model=Page[Request])
async def list_requests(
    runtime: RuntimeDep,
    caller: Caller,
    status: Annotated[
        RequestStatus | None, Query(description="Only requests with this status.")
    ] = None,
    run_id: Annotated[
        str | None, Query(description="Only requests of this run and of its sub-agents.")
    ] = None,
    tool: Annotated[str | None, Query(description="Only requests for this tool.")] = None,
    agent: Annotated[str | None, Query(description="Only requests of this agent.")] = None,
    q: Annotated[
        str | None, Query(description='Search for all of these words. "Quotes" match a phrase.')
    ] = None,
    wait: Wait = 0,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Response:
    """List requests: pending ones soonest deadline first, others newest first.

    With `wait`, the reply comes once a request matches or the time is up.
    """
    query = {"status": status, "run_id": run_id, "tool": tool, "agent": agent, "q": q}
    page = await request_reads.list_requests(
        runtime, caller, wait, limit=limit, cursor=cursor, **query
    )
    return Page[Request].of(page)


@router.get("/requests/{id}", response_model=Request)
async def get_request(
    runtime: RuntimeDep, caller: CallerOrEndUser, id: str, wait: Wait = 0, wait_call: Wait = 0
) -> Response:
    """Read a request.

    With `wait`, the reply comes once the request is settled or the time is up. With `wait_call`, an
    approved request then also waits until its call has ended or is asked about again.
    """
    request = await request_reads.get_request(runtime, caller, id, wait)
    return Request.of(await request_reads.await_call(runtime, request, wait_call, caller))


@router.get("/requests/{id}/conversation", response_model=Page[Message])
async def request_conversation(
    runtime: RuntimeDep, caller: Caller, id: str, limit: Limit = 50, cursor: Cursor = None
) -> Response:
    """Read the conversation that led to a request, masked and newest first, with earlier runs.

    Any messages that people have sent to the run since the call come first.

    A reviewer gets people's messages and the agent's words, but not other teams' calls or their
    results, so a page may be short. A sub-agent's conversation leads on into the run that it works
    for only if the caller may open that run. An external request has no conversation.
    """
    request = await request_reads.find_request(runtime, caller, id)
    return Page[Message].of(await conversation_of(runtime, caller, request, limit, cursor))


@router.post("/requests/{id}/approve", **_MAY_BE_QUEUED)
async def approve(
    runtime: RuntimeDep, caller: CallerOrEndUser, id: str, body: Approval
) -> Response:
    """Approve a call, optionally with edited `arguments` or with a `grant`.

    The request stays `pending` if it needs more votes, or if a decider has not answered within 3 s.
    An approval that names no `revision` is for revision 1, and is refused if there is a newer one.
    """
    return await _decide(runtime, id, caller, body)


@router.post("/requests/{id}/reject", response_model=Request)
async def reject(
    runtime: RuntimeDep, caller: CallerOrEndUser, id: str, body: Rejection
) -> Response:
    """Reject a call, or decline to answer a question. One rejection settles the request."""
    return await _decide(runtime, id, caller, body)


@router.post("/requests/{id}/reply", **_MAY_BE_QUEUED)
async def reply(runtime: RuntimeDep, caller: CallerOrEndUser, id: str, body: Reply) -> Response:
    """Answer a question: with `answer` for text, or with `value` for a form or several choices."""
    return await _decide(runtime, id, caller, body)


@router.post("/requests/{id}/reassign", response_model=Request)
async def reassign(runtime: RuntimeDep, caller: Caller, id: str, body: Reassignment) -> Response:
    """Hand the caller's seat on a request to someone else, under rules with `delegation`.

    An admin may hand on the seat of the person in `from`.
    """
    return await _decide(runtime, id, caller, body)


@router.post(
    "/requests/{id}/reveal", response_model=Revelation, responses={200: with_headers(_NOT_CACHED)}
)
async def reveal(runtime: RuntimeDep, caller: Caller, id: str, body: NewReveal) -> Response:
    """Read the values that Sayso masked by a guess, as a person who may vote on the request.

    The reveal is recorded first, and is not a vote. A declared secret is never revealed.
    """
    response = Revelation.of(await reveals.reveal(runtime, id, caller, body.revision, "api"))
    response.headers.update(_NOT_CACHED)
    return response


async def _decide(runtime: Runtime, id: str, caller: Principal, body: Body) -> Response:
    decided = await decide(runtime, id, caller, body, "api")
    return Request.of(decided.request, 200 if decided.confirmed else 202)
