"""Stopping a run that has spent its `cost_limit`, or that of a run above it."""

from sayso.activities.base import Activities, expected_failure
from sayso.core.runs.run import dollars
from sayso.core.wire.activity_payloads import Position
from sayso.ledger.runs.turns import Progress


async def check_cost(worker: Activities, position: Position, run: Progress) -> None:
    """Fail the run if it may take no further turn. The ledger is read only if there is a limit."""
    known = worker.runtime.processes.agents | {n: each.info for n, each in worker.agents.items()}
    for id, name in [(position.run_id, position.agent), *((a.id, a.agent) for a in run.above)]:
        if not (limit := known[name].cost_limit if name in known else None):
            continue
        spent = (await worker.ledger.runs.usage(id)).cost_usd
        if spent is None:
            why = f"{name} has had a reply whose cost is unknown, so its cost_limit cannot be kept."
        elif spent > limit:
            why = f"{name} has spent {dollars(spent)}, which is over its cost_limit of "
            why += f"{dollars(limit)}."
        else:
            continue
        raise expected_failure(why, (), final=True)
