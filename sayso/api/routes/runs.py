from fastapi import Response

from sayso.api.context import ApiDep
from sayso.api.routing import Caller, Limit, Wait, reply, v1_router
from sayso.api.starting import cancel_run, start_run
from sayso.core.runs import NewRun, Page, Run, RunStatus

router = v1_router("runs")


@router.post(
    "/runs",
    status_code=201,
    response_model=Run,
    responses={200: {"model": Run, "description": "Started earlier, with the same id and body"}},
)
async def start(api: ApiDep, caller: Caller, body: NewRun) -> Response:
    """Start a run. With an `id`, sending it again is safe."""
    run, created = await start_run(api, caller, body)
    return reply(run, 201 if created else 200)


@router.get("/runs", response_model=Page[Run])
async def list_runs(
    api: ApiDep,
    caller: Caller,
    status: RunStatus | None = None,
    agent: str | None = None,
    limit: Limit = 50,
    cursor: str | None = None,
) -> Response:
    """Newest first."""
    runs = api.ledger.runs
    return reply(await runs.list(caller, status=status, agent=agent, limit=limit, cursor=cursor))


@router.get("/runs/{id}", response_model=Run)
async def get_run(api: ApiDep, caller: Caller, id: str, wait: Wait = 0) -> Response:
    """With `wait`, the reply is held until the run ends or the time is up."""
    until = api.feed.until
    return reply(
        await until(id, lambda: api.run(id, caller), lambda r: r.ended, wait, kinds="run.")
    )


@router.post(
    "/runs/{id}/cancel",
    response_model=Run,
    responses={202: {"model": Run, "description": "Stored by Temporal; the run has not ended yet"}},
)
async def cancel(api: ApiDep, caller: Caller, id: str) -> Response:
    """End a run. Its pending requests become `cancelled`."""
    run = await cancel_run(api, caller, id)
    return reply(run, 200 if run.ended else 202)
