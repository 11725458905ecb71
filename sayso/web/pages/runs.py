"""Runs: the list, starting one, and one run's page."""

from typing import get_args
from urllib.parse import quote

from fastapi import Response

from sayso.core.base import validated
from sayso.core.errors import Invalid, SaysoError
from sayso.core.ids import derive
from sayso.core.requests.permissions import may_manage
from sayso.core.runs.run import NewRun, Run, RunStatus
from sayso.core.runs.transcript import NewMessage
from sayso.core.wording.statements import Statement
from sayso.services.events import of_run
from sayso.services.runs import cancel_run, get_run, list_runs, start_run, tell
from sayso.web.routing import PageContext, PageDep, page_router, redirect

router = page_router()

_STATUSES: dict[str, RunStatus] = {status: status for status in get_args(RunStatus)}
_EVENTS = 500
_SUB_RUNS = 200
_FAILURES = {"tell": "The message was not sent", "continue": "The follow-up was not started"}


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
async def act(ctx: PageDep, id: str) -> Response:
    action, text = ctx.typed("action"), ctx.typed("input").strip()
    # The same form with the same content does one thing, however often it is sent.
    same = ctx.secret, ctx.typed("nonce"), id, text
    try:
        if action in _FAILURES and not text:
            raise Invalid("Write something for the agent.")
        if action == "tell":
            message = validated(NewMessage, {"text": text, "id": derive("msg", *same)})
            await tell(ctx.runtime, ctx.person, id, message)
        elif action == "continue":
            new = validated(NewRun, {"input": text, "continues": id, "id": derive("run", *same)})
            id = (await start_run(ctx.runtime, ctx.person, new))[0].id
        else:
            await cancel_run(ctx.runtime, ctx.person, id)
    except SaysoError as error:
        title = _FAILURES.get(action, "The run was not cancelled")
        notice = Statement("refused", "Not confirmed" if error.status == 503 else title, str(error))
        return await _timeline(ctx, id, notice, error.status)
    return redirect(f"/runs/{id}")


def _composer(run: Run) -> str:
    """Name the action of the run page's text box: "tell", "continue", or "" for no box."""
    if run.ended:
        return "" if run.parent_id or run.erased_at else "continue"
    return "" if run.cancel_requested_by else "tell"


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
        startable=list(filter(ctx.person.may_use, ctx.runtime.processes.startable)),
    )


async def _timeline(ctx: PageContext, id: str, notice: Statement | None, code: int) -> Response:
    ledger, runtime, me = ctx.runtime.ledger, ctx.runtime, ctx.person
    run = await get_run(runtime, me, id)
    mark = ctx.query.get("after", "")
    after = int(mark) if mark.isdecimal() and len(mark) < 19 else 0
    events = await of_run(runtime, me, id, _EVENTS, str(after))
    pending = await ledger.requests.list(me, run_id=id, status="pending")
    if run.cancel_requested_by and not notice:
        asked = f"{run.cancel_requested_by} has cancelled this run, so nothing more will start."
        notice = Statement("queued", "A running tool has to finish", asked)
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
        may_cancel=not (run.ended or run.cancel_requested_by) and may_manage(run, me),
        composer=_composer(run) if may_manage(run, me) else "",
        sub_runs=(await list_runs(runtime, me, parent_id=id, limit=_SUB_RUNS)).items[::-1],
        parent=run.parent_id and await ledger.runs.get(run.parent_id, me),
        temporal=ui and f"{ui.rstrip('/')}/namespaces/{namespace}/workflows/{quote(id, safe='')}",
    )
