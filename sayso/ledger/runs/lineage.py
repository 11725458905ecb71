"""The ancestors and descendants of a run. A sub-agent's run is below the run that called it."""

from dataclasses import dataclass

import sqlalchemy as sa

from sayso.core.requests.state import RequestState
from sayso.core.runs import timeline
from sayso.ledger.access.visibility import Condition
from sayso.ledger.db.database import Tx
from sayso.ledger.db.schema import lineage, runs

_ABOVE = (
    sa.select(runs.c.id, runs.c.agent, runs.c.status, runs.c.input_tokens + runs.c.output_tokens)
    .join(lineage, lineage.c.ancestor_id == runs.c.id)
    .where(lineage.c.run_id == sa.bindparam("id"))
    .order_by(lineage.c.distance)
)
_CHILDREN = (
    sa.select(runs.c.id)
    .join(lineage, lineage.c.run_id == runs.c.id)
    .where(lineage.c.ancestor_id == sa.bindparam("id"), lineage.c.distance == 1)
    .where(runs.c.status == "running")
    .order_by(runs.c.id)
)
_AGENT = sa.select(runs.c.agent).where(runs.c.id == sa.bindparam("id"))


@dataclass(frozen=True)
class Ancestor:
    id: str
    agent: str
    status: str
    tokens: int


def above(tx: Tx, run_id: str) -> list[Ancestor]:
    """List a run's ancestors, nearest first."""
    return [Ancestor(*row) for row in tx.execute(_ABOVE, {"id": run_id})]


def children(tx: Tx, run_id: str) -> list[str]:
    """List the open runs directly below a run."""
    return list(tx.execute(_CHILDREN, {"id": run_id}).scalars())


def adopt(tx: Tx, run_id: str, parent_id: str) -> None:
    """Record a new sub-agent's run as below its parent and each of the parent's ancestors."""
    for n, id in enumerate([parent_id, *(each.id for each in above(tx, parent_id))], 1):
        tx.insert_missing(lineage, run_id=run_id, distance=n, ancestor_id=id)


def within(column: sa.Column[str], run_id: str | sa.BindParameter[str]) -> Condition:
    """Match this run's id, and those of all the runs below it."""
    below = sa.select(lineage.c.run_id).where(lineage.c.ancestor_id == run_id)
    return column.in_(sa.union_all(sa.select(sa.type_coerce(run_id, column.type)), below))


def tell_ancestors(tx: Tx, request: RequestState) -> None:
    """Add an event about a sub-agent's request to each ancestor's timeline, to wake its readers.

    The event says only that a request opened or was settled.
    """
    for ancestor in above(tx, request.run_id) if request.run_id else ():
        agent, id = tx.first(_AGENT, id=request.run_id).agent, str(request.run_id)
        tx.emit(timeline.sub_run_request(agent, id, pending=request.pending), ancestor.id)
