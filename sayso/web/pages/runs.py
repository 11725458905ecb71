"""The list of runs, and starting one."""

from typing import get_args

from fastapi import Response

from sayso.core.base import validated
from sayso.core.errors import Invalid, SaysoError
from sayso.core.ids import derive
from sayso.core.runs.periods import read_period
from sayso.core.runs.run import NewRun, Page, Run, RunStatus
from sayso.core.wording.statements import Statement
from sayso.services.runs import list_runs, start_run
from sayso.web.pages.conversation import STARTED
from sayso.web.routing import PageDep, address, page_router, redirect

router = page_router()

_STATUSES = get_args(RunStatus)
_FILTERS = ("q", "agent", "status", "since", "until", "cursor")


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
        return await ctx.send_back(error)
    return redirect(address(f"/runs/{id}", sent=STARTED))


@router.get("/runs")
async def runs(ctx: PageDep) -> Response:
    notice, code = None, 200
    if error := ctx.refusal:
        title = "The run may not have started" if error.status == 503 else "The run was not started"
        notice, code = Statement("refused", title, str(error)), error.status
    filters = {name: ctx.query.get(name, "") for name in _FILTERS}
    if filters["status"] not in ("", *_STATUSES):
        raise Invalid(f"There is no status {filters['status']!r}. Use {', '.join(_STATUSES)}.")
    page: Page[Run] | None = None
    try:
        period = read_period(filters["since"], filters["until"], ctx.now, ctx.zone)
    except Invalid as fault:
        notice, code = Statement("refused", "Check the dates", fault.faults[0].message), 422
    else:
        only = {name: filters[name] for name in ("q", "agent", "status", "cursor")}
        page = await list_runs(ctx.runtime, ctx.person, period=period, **only)
    known = ctx.runtime.processes.agents
    return await ctx.render(
        "runs.html",
        code,
        page=page,
        notice=notice,
        statuses=_STATUSES,
        filters=filters,
        search=address("", **filters).removeprefix("?"),
        agents=sorted({*known, *(run.agent for run in page or ()), filters["agent"]} - {""}),
        startable=list(filter(ctx.person.may_use, ctx.runtime.processes.startable)),
    )
