"""The counts behind the metrics. They come from the ledger, so every API reports the same.

Each outcome is added to a running total by the transaction that commits it. A scrape counts only
the open rows and the failed deliveries.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from sayso.core.requests.state import RequestState
from sayso.core.runs.run import Usage
from sayso.ledger.db.database import Store, Tx, reads
from sayso.ledger.db.schema import deliveries, requests, runs, totals

BOUNDS = (10, 60, 300, 1800, 3600, 4 * 3600, 86400, 3 * 86400, 7 * 86400)
"""The histogram buckets for time to decide, in seconds. Stored totals are keyed by these values."""

_PENDING = (
    sa.select(requests.c.kind, sa.func.count(), sa.func.min(requests.c.created_at))
    .where(requests.c.status == "pending")
    .group_by(requests.c.kind)
)
_STUCK = sa.select(sa.func.count()).where(runs.c.stuck.is_not(None), runs.c.status == "running")
_UNDELIVERED = (
    sa.select(deliveries.c.channel, deliveries.c.status, sa.func.count())
    .where(deliveries.c.status.in_(["failed", "retrying"]))
    .group_by(deliveries.c.channel, deliveries.c.status)
)


@dataclass(frozen=True)
class Counts:
    requests: dict[tuple[str, str], int]
    """By kind and status."""
    calls: dict[str, int]
    """Calls that have ended, by status."""
    deliveries: dict[tuple[str, str], int]
    """Notices that have failed or are being retried, by channel and status."""
    usage: dict[str, Usage]
    """By top-level agent, including the usage of its sub-agents."""
    dollars: dict[str, float]
    """By top-level agent: the cost of the replies whose prices are known."""
    stuck_runs: int
    oldest_pending: datetime | None
    decided_within: list[int]
    """How many requests were decided within each of `BOUNDS`, followed by the total."""
    decided_seconds: float


def count_if_settled(tx: Tx, state: RequestState) -> None:
    """Add a settled request to the totals. A reopened request counts each time that it settles."""
    if state.settled_at is None:
        return
    tx.count("requests", state.kind, state.status)
    seconds = (state.settled_at - state.created_at).total_seconds()
    # Policy and grants settle a request in the instant that it opens.
    if seconds > 0 and state.status in ("approved", "rejected", "answered"):
        tx.count("decided", next((str(bound) for bound in BOUNDS if seconds <= bound), "more"))
        tx.count("decided", "milliseconds", amount=round(seconds * 1000))


class Metrics(Store):
    @reads
    def counts(self, tx: Tx) -> Counts:
        kept: defaultdict[str, dict[tuple[str, str], int]] = defaultdict(dict)
        for row in tx.execute(totals.select()):
            kept[row.name][row.label, row.detail] = row.total
        usage: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for (agent, name), total in kept["usage"].items():
            usage[agent][name] = total
        within, so_far = [], 0
        for bucket in (*map(str, BOUNDS), "more"):
            within.append(so_far := so_far + kept["decided"].get((bucket, ""), 0))
        pending = tx.execute(_PENDING).all()
        return Counts(
            requests=kept["requests"] | {(kind, "pending"): n for kind, n, _ in pending},
            calls={status: total for (status, _), total in kept["calls"].items()},
            deliveries={(channel, status): n for channel, status, n in tx.execute(_UNDELIVERED)},
            usage={agent: Usage.model_validate(used) for agent, used in usage.items()},
            dollars={agent: used.get("cost_nanos", 0) / 1e9 for agent, used in usage.items()},
            stuck_runs=tx.first(_STUCK)[0],
            oldest_pending=min((oldest for _, _, oldest in pending), default=None),
            decided_within=within,
            decided_seconds=kept["decided"].get(("milliseconds", ""), 0) / 1000,
        )
