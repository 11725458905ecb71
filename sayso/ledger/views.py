"""A request as people see it: its own row, with how its call and its run stand."""

import json
from typing import Any

import sqlalchemy as sa

from sayso.core import search
from sayso.core.outcomes import CALL_LABELS
from sayso.core.requests import Request
from sayso.core.withholding import without_notes
from sayso.ledger import family, revisions
from sayso.ledger.schema import calls, cancellations, executions, requests
from sayso.ledger.visibility import Condition, Viewer, sees_request

# Aliases, so that a query can join these tables again for its own ends.
_call, _execution = calls.alias("its_call"), executions.alias("its_execution")
_of_call = sa.select(_execution.c.id).where(_execution.c.call_id == _call.c.id).correlate(_call)
_unfinished = _of_call.where(_execution.c.result.is_(None))
_PROGRESS = sa.case(
    (_call.c.status != "open", _call.c.status),
    (~_of_call.exists(), "waiting"),
    (~_unfinished.exists(), "asking"),
    (_unfinished.where(_execution.c.doubt.is_not(None)).exists(), "unknown"),
    else_="running",
)
VIEW = sa.select(
    *(column for column in requests.c if not column.name.startswith("search")),
    _PROGRESS.label("progress"),
    _call.c.shown.label("call_result"),
    cancellations.c.requested_by,
).select_from(
    requests.outerjoin(_call, _call.c.id == requests.c.call_id).outerjoin(
        cancellations, cancellations.c.run_id == requests.c.run_id
    )
)
_BEING_CANCELLED = sa.and_(
    requests.c.status == "pending",
    requests.c.run_id.in_(sa.select(cancellations.c.run_id).correlate(None)),
)
_LABELS = {status: search.indexed(label) for status, label in CALL_LABELS.items()}


def view(row: Any) -> Request:
    fields = {**json.loads(row.shown), **json.loads(row.state)}
    # One that was cancelled because another stopped the run must not quote that one's reviewer.
    if fields["status"] == "cancelled":
        fields["reason"] = without_notes(fields["reason"] or "") or None
    cancelled = row.progress == "cancelled" and row.call_result
    withdrawn = row.progress == "cancelled" and row.status == "pending" and not row.run_id
    fields |= {
        "opened_by": row.opened_by,
        "call_status": row.progress,
        "call_result": without_notes(row.call_result) if cancelled else row.call_result,
        "cancel_requested_by": row.opened_by if withdrawn else row.requested_by,
    }
    request = Request.model_validate(fields)
    if request.revision == 1:
        return request
    return request.but(revisions=revisions.whole(request, row.revisions))


def matching(viewer: Viewer, q: str | None = None, **exact: str | None) -> list[Condition]:
    """Build a list's conditions: `q` is a search, and `exact` has the values of columns.

    A `run_id` takes in the requests of that run's sub-agents.
    """
    run_id = exact.pop("run_id", None)
    return [
        sees_request(viewer),
        family.within(requests.c.run_id, run_id) if run_id else sa.true(),
        *(requests.c[name] == value for name, value in exact.items() if value),
        *map(_has, search.terms(q or "")),
    ]


def _has(term: search.Term) -> Condition:
    def within(column: sa.ColumnElement[str]) -> Condition:
        text = column if term.exact else sa.func.replace(column, search.EDGE, "", type_=column.type)
        return text.contains(term.text, autoescape=True)

    labelled = [status for status, label in _LABELS.items() if term.is_in(label)]
    in_call = within(_call.c.search) | (_PROGRESS.in_(labelled) if labelled else sa.false())
    its_call = sa.select(_call.c.id).where(_call.c.id == requests.c.call_id, in_call)
    return sa.or_(
        within(requests.c.search),
        within(requests.c.search_state),
        _BEING_CANCELLED if term.is_in(search.indexed("Being cancelled")) else sa.false(),
        (requests.c.status == "approved") & its_call.correlate(requests).exists(),
    )
