"""The counts behind the metrics. They come from the ledger, so every API reports the same."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from sayso.core.runs import Usage
from sayso.ledger.database import Store, Tx, reads
from sayso.ledger.schema import USAGE, calls, deliveries, requests, runs


@dataclass(frozen=True)
class Counts:
    requests: dict[tuple[str, str], int]
    """By kind and status."""
    calls: dict[str, int]
    deliveries: dict[tuple[str, str], int]
    """By channel and status."""
    usage: dict[str, Usage]
    """By the agent that was started, with its sub-agents."""
    stuck_runs: int
    oldest_pending: datetime | None
    decided_within: list[int]
    """For each bound that was asked for, and then in all."""
    decided_seconds: float


class Metrics(Store):
    @reads
    def counts(self, tx: Tx, bounds: Sequence[float]) -> Counts:
        def grouped(*columns: sa.Column[str]) -> Sequence[Any]:
            return tx.execute(sa.select(*columns, sa.func.count()).group_by(*columns)).all()

        start, end = requests.c.created_at, requests.c.settled_at
        if self.db.is_sqlite:
            took = (sa.func.julianday(end) - sa.func.julianday(start)) * 86400.0
        else:
            took = sa.cast(sa.extract("epoch", end) - sa.extract("epoch", start), sa.Float)
        decided = sa.select(
            *(sa.func.count().filter(took <= bound) for bound in bounds),
            sa.func.count(),
            sa.func.sum(took),
        ).where(
            requests.c.status.in_(["approved", "rejected", "answered"]),
            requests.c.settled_at > requests.c.created_at,  # Not by policy or a grant.
        )
        *within, total = tx.first(decided)
        oldest = sa.select(sa.func.min(requests.c.created_at)).where(requests.c.status == "pending")
        stuck = sa.and_(runs.c.status == "running", runs.c.stuck.is_not(None))
        by_channel = grouped(deliveries.c.channel, deliveries.c.status)
        sums = (sa.func.sum(runs.c[name]).label(name) for name in USAGE)
        used = sa.select(runs.c.agent, *sums).where(runs.c.parent_id.is_(None), runs.c.requests > 0)
        by_agent = tx.execute(used.group_by(runs.c.agent)).all()
        return Counts(
            requests={(k, s): n for k, s, n in grouped(requests.c.kind, requests.c.status)},
            calls=dict(grouped(calls.c.status)),
            deliveries={(channel, status): n for channel, status, n in by_channel},
            usage={row.agent: Usage.model_validate(row._mapping) for row in by_agent},
            stuck_runs=tx.first(sa.select(sa.func.count()).where(stuck))[0],
            oldest_pending=tx.first(oldest)[0],
            decided_within=within,
            decided_seconds=float(total or 0),
        )
