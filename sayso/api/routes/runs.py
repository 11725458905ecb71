from fastapi import Response

from sayso.api.replies import Message, Page, Run
from sayso.api.routing import Caller, Limit, Wait, v1_router
from sayso.core.runs.run import Cursor, NewRun, RunStatus
from sayso.core.runs.transcript import NewMessage
from sayso.runtime.http.depends import RuntimeDep
from sayso.services import runs

router = v1_router("runs")


@router.post(
    "/runs",
    status_code=201,
    response_model=Run,
    responses={200: {"model": Run, "description": "Started earlier, with the same id and body"}},
)
async def start(runtime: RuntimeDep, caller: Caller, body: NewRun) -> Response:
    """Start a run. With an `id`, sending it again is safe."""
    run, created = await runs.start_run(runtime, caller, body)
    return Run.of(run, 201 if created else 200)


@router.get("/runs", response_model=Page[Run])
async def list_runs(
    runtime: RuntimeDep,
    caller: Caller,
    status: RunStatus | None = None,
    agent: str | None = None,
    parent_id: str | None = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Response:
    """List runs, newest first."""
    query = {"status": status, "agent": agent, "parent_id": parent_id}
    page = await runs.list_runs(runtime, caller, limit=limit, cursor=cursor, **query)
    return Page[Run].of(page)


@router.get("/runs/{id}", response_model=Run)
async def get_run(runtime: RuntimeDep, caller: Caller, id: str, wait: Wait = 0) -> Response:
    """Read a run. With `wait`, hold the reply until it ends or the time is up."""
    return Run.of(await runs.get_run(runtime, caller, id, wait))


@router.post(
    "/runs/{id}/cancel",
    response_model=Run,
    responses={202: {"model": Run, "description": "Stored by Temporal; the run has not ended yet"}},
)
async def cancel(runtime: RuntimeDep, caller: Caller, id: str) -> Response:
    """End a run. Its pending requests become `cancelled`."""
    run = await runs.cancel_run(runtime, caller, id)
    return Run.of(run, 200 if run.ended else 202)


@router.post(
    "/runs/{id}/messages",
    status_code=201,
    response_model=Message,
    responses={200: {"model": Message, "description": "Sent earlier, with the same id and text"}},
)
async def tell(runtime: RuntimeDep, caller: Caller, id: str, body: NewMessage) -> Response:
    """Send a message, which the model reads at its next turn. It decides nothing."""
    message, created = await runs.tell(runtime, caller, id, body)
    return Message.of(message, 201 if created else 200)


@router.get("/runs/{id}/messages", response_model=Page[Message])
async def transcript(
    runtime: RuntimeDep, caller: Caller, id: str, limit: Limit = 50, cursor: Cursor = None
) -> Response:
    """Read a run's conversation, masked and oldest first."""
    return Page[Message].of(await runs.transcript(runtime, caller, id, limit, cursor))
