"""A request as people see it: its own row, joined with the status of its call and its run."""

from typing import Any

import sqlalchemy as sa

from sayso.core.json.exact import read_json
from sayso.core.requests.readers import as_read_by
from sayso.core.requests.state import Request
from sayso.core.runs.withholding import without_notes
from sayso.ledger.access.visibility import Condition, Viewer, sees_request
from sayso.ledger.db.schema import calls, executions, requests, runs
from sayso.ledger.requests import revisions
from sayso.ledger.runs import lineage

# Aliases, so that a query built on `VIEW` can join these tables again.
its_call, _execution = calls.alias("its_call"), executions.alias("its_execution")
_its_run = runs.alias("its_run")
_of_call = (
    sa.select(_execution.c.id).where(_execution.c.call_id == its_call.c.id).correlate(its_call)
)
_unfinished = _of_call.where(_execution.c.result.is_(None))
PROGRESS = sa.case(
    (its_call.c.status != "open", its_call.c.status),
    (~_of_call.exists(), "waiting"),
    (~_unfinished.exists(), "asking"),
    (_unfinished.where(_execution.c.doubt.is_not(None)).exists(), "unknown"),
    else_="running",
)
VIEW = sa.select(
    *(c for c in requests.c if c.name not in ("summary", "search", "search_state")),
    PROGRESS.label("progress"),
    its_call.c.shown.label("call_result"),
    its_call.c.erased_at,
    its_call.c.cannot_run,
    _its_run.c.cancelled_by,
).select_from(
    requests.outerjoin(its_call, its_call.c.id == requests.c.call_id).outerjoin(
        _its_run, _its_run.c.id == requests.c.run_id
    )
)


def view(row: Any, reader: Viewer = None) -> Request:
    """Build a `Request` from a row of `VIEW`.

    Credentials in its answers, reasons and comments are masked, unless the request is external and
    `reader` is the caller who opened it.
    """
    fields = {**read_json(row.shown), **read_json(row.state)}
    # If a decision on another request stopped the run, the reason must not quote that reviewer.
    if fields["status"] == "cancelled":
        fields["reason"] = without_notes(fields["reason"] or "") or None
    cancelled = row.progress == "cancelled" and row.call_result
    fields |= {
        "opened_by": row.opened_by,
        "erased_at": row.erased_at,
        "call_status": row.progress,
        "call_result": without_notes(row.call_result) if cancelled else row.call_result,
        "cannot_run": row.cannot_run if row.progress in ("waiting", "asking") else None,
        "cancel_requested_by": row.cancelled_by,
    }
    request = Request.model_validate(fields)
    if row.run_id or reader is None or reader.name != row.opened_by:
        request = request.masked()
    if request.revision > 1:
        earlier = revisions.whole(request, revisions.read(row.revisions or "[]"))
        request = request.but(revisions=earlier)
    return as_read_by(request, reader)


def matching(viewer: Viewer, **exact: str | None) -> list[Condition]:
    """Build a list's conditions from the viewer and from exact values of columns.

    A `run_id` also matches the requests of that run's sub-agents.
    """
    run_id = exact.pop("run_id", None)
    return [
        sees_request(viewer),
        lineage.within(requests.c.run_id, run_id) if run_id else sa.true(),
        *(requests.c[name] == value for name, value in exact.items() if value),
    ]
