"""A run as people see it: its row without its secrets, and with the status that it derives."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from sayso.core.runs.run import Run, Usage
from sayso.ledger.access.visibility import Condition
from sayso.ledger.db.schema import USAGE, lineage, requests, runs

_PENDING = requests.c.status == "pending"
_WAITS = sa.or_(
    sa.exists().where(requests.c.run_id == runs.c.id, _PENDING),
    sa.exists().where(
        lineage.c.ancestor_id == runs.c.id,
        requests.c.run_id == lineage.c.run_id,
        _PENDING,
    ),
)
_STATUS = sa.case(
    (runs.c.status != "running", runs.c.status),
    (runs.c.stuck.is_not(None), "stuck"),
    (_WAITS, "waiting"),
    else_="running",
)
_PUBLIC_COLUMNS = [each for each in runs.c if each.name not in ("context", "digest", "secrets")]
VIEW = sa.select(*_PUBLIC_COLUMNS, _STATUS.label("present_status"))


def has_status(status: str) -> Condition:
    stored = "running" if status in ("waiting", "stuck") else status
    return (runs.c.status == stored) & (_STATUS == status)  # noqa: SIM300


def usage_in(counts: Mapping[Any, Any]) -> Usage:
    """Build a `Usage` from a run's row."""
    cost = None if counts["unpriced"] else counts["cost_nanos"] / 1e9
    return Usage(**{name: counts[name] for name in USAGE}, cost_usd=cost)


def counts_of(usage: Usage) -> dict[str, int]:
    """Give what a `Usage` adds to each column."""
    counts = {name: getattr(usage, name) for name in USAGE}
    if usage.cost_usd is None:
        return counts | {"unpriced": usage.requests}
    return counts | {"cost_nanos": round(usage.cost_usd * 1e9)}


def view(row: Any) -> Run:
    """Build a `Run` from a row of `VIEW`."""
    derived = {"status": row.present_status, "error": row.error or row.stuck or row.retrying}
    derived |= {"cancel_requested_by": row.cancelled_by}
    derived |= {"context": row.shown_context or {}, "usage": usage_in(row._mapping)}
    return Run.model_validate({**row._mapping, **derived, "files": row.files or ()})
