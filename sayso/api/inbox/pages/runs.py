"""Runs: the list, starting one, and one run's timeline."""

from typing import get_args
from urllib.parse import quote

from fastapi import Response
from pydantic import ValidationError

from sayso.api.inbox import sessions
from sayso.api.inbox.sending import Notice
from sayso.api.inbox.standing import actions
from sayso.api.inbox.visits import Visit, VisitDep, address, page_router, redirect
from sayso.api.starting import cancel_run, may_cancel, start_run
from sayso.core.base import explain
from sayso.core.errors import Invalid, SaysoError
from sayso.core.ids import derive
from sayso.core.runs import NewRun, RunStatus

router = page_router()

_STATUSES: dict[str, RunStatus] = {status: status for status in get_args(RunStatus)}
_EVENTS = 500


@router.get("/runs")
async def runs(visit: VisitDep) -> Response:
    return await _list(visit, None, 200)


@router.post("/runs")
async def start(visit: VisitDep) -> Response:
    agent, task = visit.typed("agent"), visit.typed("input").strip()
    # The same form with the same content is one run, however often it is sent.
    id = derive("run", visit.secret, visit.typed("nonce"), agent, task)
    try:
        if not task:
            raise Invalid("Write a task for the agent.")
        try:
            new = NewRun(agent=agent, input=task, id=id)
        except ValidationError as error:
            raise Invalid(explain(error)) from None
        await start_run(visit.api, visit.person, new)
    except SaysoError as error:
        title = "The run may not have started" if error.status == 503 else "The run was not started"
        return await _list(visit, Notice("refused", title, str(error)), error.status)
    return redirect(f"/runs/{id}")


@router.get("/runs/{id}")
async def show(visit: VisitDep, id: str) -> Response:
    return await _timeline(visit, id, None, 200)


@router.post("/runs/{id}")
async def cancel(visit: VisitDep, id: str) -> Response:
    try:
        await cancel_run(visit.api, visit.person, id)
    except SaysoError as error:
        notice = Notice("refused", "The run was not cancelled", str(error))
        return await _timeline(visit, id, notice, error.status)
    return redirect(address(f"/runs/{id}", cancelled=sessions.sign(visit.secret, f"cancel {id}")))


async def _list(visit: Visit, notice: Notice | None, code: int) -> Response:
    status, agent, cursor = (visit.query.get(name, "") for name in ("status", "agent", "cursor"))
    if status and status not in _STATUSES:
        raise Invalid(f"There is no status {status!r}. Use {', '.join(_STATUSES)}.")
    page = await visit.api.ledger.runs.list(
        visit.person, status=_STATUSES.get(status), agent=agent, cursor=cursor
    )
    known = visit.api.runtime.fleet.agents
    return await visit.page(
        "runs.html",
        code,
        page=page,
        notice=notice,
        statuses=_STATUSES,
        filters={"status": status, "agent": agent, "cursor": cursor},
        agents=sorted({*known, *(run.agent for run in page.items), agent} - {""}),
        startable=sorted(name for name in known if visit.person.may_use(name)),
    )


async def _timeline(visit: Visit, id: str, notice: Notice | None, code: int) -> Response:
    ledger, runtime, me = visit.api.ledger, visit.api.runtime, visit.person
    run = await visit.api.run(id, me)
    mark = visit.query.get("after", "")
    after = int(mark) if mark.isdecimal() and len(mark) < 19 else 0
    events = await ledger.events.list(run_id=id, after=after, limit=_EVENTS + 1)
    pending = await ledger.requests.list(me, run_id=id, status="pending")
    proof = sessions.sign(visit.secret, f"cancel {id}")
    if not run.ended and sessions.same(visit.query.get("cancelled", ""), proof):
        cause = (
            "a running tool has to finish" if runtime.fleet.has_worker else "no worker is running"
        )
        notice = Notice("queued", f"Queued: {cause}", "The run has not been cancelled yet.")
    ui, namespace = runtime.settings.temporal_ui_url, quote(runtime.temporal.namespace, safe="")
    return await visit.page(
        "run.html",
        code,
        run=run,
        notice=notice,
        events=events[:_EVENTS],
        later=events[_EVENTS - 1].id if len(events) > _EVENTS else None,
        after=after,
        pending=[(request, actions(request, me, visit.now)) for request in pending.items],
        may_cancel=not run.ended and may_cancel(run, me),
        temporal=ui and f"{ui.rstrip('/')}/namespaces/{namespace}/workflows/{quote(id, safe='')}",
    )
