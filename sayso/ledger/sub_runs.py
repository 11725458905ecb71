"""Sub-agents' runs. One begins with its call's claim, and its end is that call's result."""

import sqlalchemy as sa

from sayso.core import ids, timeline
from sayso.core.executed import ApprovalOutdated, Delegated
from sayso.core.messages import ExecuteInput, RunInput
from sayso.core.subjects import Subject
from sayso.ledger import calls, executions, lineage, runs, schema
from sayso.ledger.database import Store, Tx, reads, writes
from sayso.ledger.executions import Claim, Claimed, Spending
from sayso.ledger.lineage import Ancestor

_RUNS = schema.runs.c


class SubRuns(Store):
    @writes
    def start(
        self,
        tx: Tx,
        input: ExecuteInput,
        subject: Subject,
        run: Delegated,
        spending: Spending | None,
    ) -> Claim:
        """Claim a call to a sub-agent and record its run, together or not at all."""
        approval = (input.approval, input.subject) if input.approval else None
        if not executions.holds_approval(tx, approval, input.unsaved):
            return ApprovalOutdated()
        if not approval and tx.first(calls.LOCK_CALL, id=input.call_id).subject != input.subject:
            return ApprovalOutdated()
        id = ids.execution_id(input.call_id, 0)
        claim = executions.claim_once(tx, id, input.call_id, run.run_id, None, spending)
        if not isinstance(claim, Claimed):
            return claim
        parent = tx.first(sa.select(schema.runs).where(_RUNS.id == input.run_id))
        start = run.start.but(started_by=parent.started_by, opened_by=parent.opened_by)
        run = run.but(start=start)
        tx.update(schema.executions, id, delegated=run.model_dump_json())
        tx.emit(timeline.sub_run_started(input.call_id, start.agent, run.run_id), input.run_id)
        under = {"parent_id": input.run_id, "parent_call_id": input.call_id}
        whole: RunInput = start.but(context=parent.context)
        runs.ensure(tx, run.run_id, whole, subject.secrets, **under)
        lineage.adopt(tx, run.run_id, input.run_id)
        return run

    @reads
    def above(self, tx: Tx, run_id: str) -> list[Ancestor]:
        return lineage.above(tx, run_id)

    @reads
    def below(self, tx: Tx, run_id: str, *, only_open: bool = True) -> list[str]:
        """List the runs below this one, each after its parent."""
        lineage = schema.lineage.c
        query = sa.select(_RUNS.id).join(schema.lineage, lineage.run_id == _RUNS.id)
        query = query.where(lineage.ancestor_id == run_id).order_by(lineage.distance, _RUNS.id)
        query = query.where(_RUNS.status == "running") if only_open else query
        return list(tx.execute(query).scalars())
