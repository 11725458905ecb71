"""Runs: the list, starting one, and one run's timeline."""

from typing import get_args
from urllib.parse import quote

from fastapi import Response

from sayso.core.base import validated
from sayso.core.errors import Invalid, SaysoError
from sayso.core.ids import derive
from sayso.core.outcomes import Statement
from sayso.core.runs import NewRun, RunStatus
from sayso.services.events import of_run
from sayso.services.runs import cancel_run, get_run, list_runs, may_cancel, start_run
from sayso.web.routing import PageContext, PageDep, page_router, redirect

router = page_router()

_STATUSES: dict[str, RunStatus] = {status: status for status in get_args(RunStatus)}
_EVENTS = 500


@router.get("/runs")
async def runs(ctx: PageDep) -> Response:
    return await _list(ctx, None, 200)


@router.post("/runs")
async def start(ctx: PageDep) -> Response:
    agent, task = ctx.typed("agent"), ctx.typed("input").strip()
    # The same form with the same content is one run, however often it is sent.
    id = derive("run", ctx.secret, ctx.typed("nonce"), agent, task)
    try:
        if not task:
            raise Invalid("Write a task for the agent.")
        new = validated(NewRun, {"agent": agent, "input": task, "id": id})
        await start_run(ctx.runtime, ctx.person, new)
    except SaysoError as error:
        title = "The run may not have started" if error.status == 503 else "The run was not started"
        return await _list(ctx, Statement("refused", title, str(error)), error.status)
    return redirect(f"/runs/{id}")


@router.get("/runs/{id}")
async def show(ctx: PageDep, id: str) -> Response:
    return await _timeline(ctx, id, None, 200)


@router.post("/runs/{id}")
async def cancel(ctx: PageDep, id: str) -> Response:
    try:
        await cancel_run(ctx.runtime, ctx.person, id)
    except SaysoError as error:
        notice = Statement("refused", "The run was not cancelled", str(error))
        return await _timeline(ctx, id, notice, error.status)
    return redirect(f"/runs/{id}")


async def _list(ctx: PageContext, notice: Statement | None, code: int) -> Response:
    status, agent, cursor = (ctx.query.get(name, "") for name in ("status", "agent", "cursor"))
    if status and status not in _STATUSES:
        raise Invalid(f"There is no status {status!r}. Use {', '.join(_STATUSES)}.")
    page = await list_runs(
        ctx.runtime, ctx.person, status=_STATUSES.get(status), agent=agent, cursor=cursor
    )
    known = ctx.runtime.processes.agents
    return await ctx.render(
        "runs.html",
        code,
        page=page,
        notice=notice,
        statuses=_STATUSES,
        filters={"status": status, "agent": agent, "cursor": cursor},
        agents=sorted({*known, *(run.agent for run in page.items), agent} - {""}),
        startable=sorted(name for name in known if ctx.person.may_use(name)),
    )


async def _timeline(ctx: PageContext, id: str, notice: Statement | None, code: int) -> Response:
    ledger, runtime, me = ctx.runtime.ledger, ctx.runtime, ctx.person
    run = await get_run(runtime, me, id)
    mark = ctx.query.get("after", "")
    after = int(mark) if mark.isdecimal() and len(mark) < 19 else 0
    events = await of_run(runtime, me, id, _EVENTS, str(after))
    pending = await ledger.requests.list(me, run_id=id, status="pending")
    if run.cancel_requested_by and not notice:
        has_worker = runtime.processes.has_worker
        cause = "a running tool has to finish" if has_worker else "no worker is running"
        asked = f"{run.cancel_requested_by} has asked to cancel this run."
        notice = Statement("queued", f"Queued: {cause}", f"{asked} It has not been cancelled yet.")
    ui, namespace = runtime.settings.temporal_ui_url, quote(runtime.temporal.namespace, safe="")
    return await ctx.render(
        "run.html",
        code,
        run=run,
        notice=notice,
        events=events.items,
        later=events.next_cursor,
        after=after,
        pending=[(request, ctx.can(request)) for request in pending.items],
        may_cancel=not (run.ended or run.cancel_requested_by) and may_cancel(run, me),
        temporal=ui and f"{ui.rstrip('/')}/namespaces/{namespace}/workflows/{quote(id, safe='')}",
    )
