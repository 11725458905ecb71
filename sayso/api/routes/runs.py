"""The routes that start, read, cancel and send messages to runs."""

from datetime import UTC
from typing import Annotated

from fastapi import Query, Response

from sayso.api.replies import Message, Page, Run
from sayso.api.routing import Caller, CallerOrEndUser, Cursor, Limit, Wait, v1_router
from sayso.core.runs.periods import read_period
from sayso.core.runs.run import NewRun, RunStatus
from sayso.core.runs.transcript import NewMessage
from sayso.runtime.http.depends import RuntimeDep
from sayso.services import runs

router = v1_router("runs")


@router.post(
    "/runs",
    status_code=201,
    response_model=Run,
    responses={
        200: {"model": Run, "description": "The same caller sent this `id` and body before."}
    },
)
async def start_run(runtime: RuntimeDep, caller: Caller, body: NewRun) -> Response:
    """Start a run. With an `id`, sending it again is safe.

    The same `id` with another body or caller is a 409. An unknown agent is a 422 that lists the
    known ones. To follow up a run that has ended, give `continues` in place of `agent`; if that run
    is still open, the reply is a 409 with the code `open`. Following up a run a second time starts
    a separate branch of its conversation.
    """
    run, created = await runs.start_run(runtime, caller, body)
    return Run.of(run, 201 if created else 200)


@router.get("/runs", response_model=Page[Run])
async def list_runs(
    runtime: RuntimeDep,
    caller: Caller,
    status: Annotated[RunStatus | None, Query(description="Only runs with this status.")] = None,
    agent: Annotated[str | None, Query(description="Only runs of this agent.")] = None,
    parent_id: Annotated[
        str | None, Query(description="Only the sub-agents' runs of this run.")
    ] = None,
    q: Annotated[
        str | None, Query(description='Search for all of these words. "Quotes" match a phrase.')
    ] = None,
    since: Annotated[
        str | None,
        Query(description="Only runs that started at or after this ISO 8601 time, or day in UTC."),
    ] = None,
    until: Annotated[
        str | None,
        Query(description="Only runs that started before this time, or by the end of this day."),
    ] = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Response:
    """List runs, newest first. Each `input` and `output` is cut at 10,000 characters.

    A search may give a short or empty page. It is complete only once `next_cursor` is null.
    """
    period = read_period(since, until, await runtime.now(), UTC)
    query = {"status": status, "agent": agent, "parent_id": parent_id, "q": q, "period": period}
    page = await runs.list_runs(runtime, caller, limit=limit, cursor=cursor, **query)
    return Page[Run].of(page)


@router.get("/runs/{id}", response_model=Run)
async def get_run(
    runtime: RuntimeDep, caller: CallerOrEndUser, id: str, wait: Wait = 0
) -> Response:
    """Read a run. With `wait`, the reply comes once the run ends or the time is up."""
    return Run.of(await runs.get_run(runtime, caller, id, wait))


@router.post(
    "/runs/{id}/cancel",
    response_model=Run,
    responses={
        202: {
            "model": Run,
            "description": "A tool with effects is finishing. Nothing more will start.",
        }
    },
)
async def cancel_run(runtime: RuntimeDep, caller: CallerOrEndUser, id: str) -> Response:
    """Cancel a run, with its sub-agents and its pending requests. Its starter or an admin may.

    If the run has already completed or failed, the reply is a 409.
    """
    run = await runs.cancel_run(runtime, caller, id)
    return Run.of(run, 200 if run.ended else 202)


@router.post(
    "/runs/{id}/messages",
    status_code=201,
    response_model=Message,
    responses={200: {"model": Message, "description": "The same `id` and text were sent before."}},
)
async def tell(runtime: RuntimeDep, caller: Caller, id: str, body: NewMessage) -> Response:
    """Send a message, which the model reads at its next turn. The run's starter or an admin may.

    A message decides no request. A 409 has the code `ended`, `cancelling`, `full` (100 messages are
    unread) or `id_taken`.
    """
    message, created = await runs.tell(runtime, caller, id, body)
    return Message.of(message, 201 if created else 200)


@router.get("/runs/{id}/messages", response_model=Page[Message])
async def transcript(
    runtime: RuntimeDep, caller: Caller, id: str, limit: Limit = 50, cursor: Cursor = None
) -> Response:
    """Read a run's conversation, masked and oldest first. The run's starter or an admin may."""
    return Page[Message].of(await runs.transcript(runtime, caller, id, limit, cursor))
