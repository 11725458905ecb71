"""The workflow's answer to each signal."""

import sqlalchemy as sa

from sayso.core import timeline
from sayso.core.decisions import Receipt
from sayso.core.ids import workflow_id
from sayso.ledger.database import Store, Tx, writes
from sayso.ledger.schema import receipts, requests

RECEIPT = sa.select(receipts.c.receipt).where(
    receipts.c.request_id == sa.bindparam("id"),
    receipts.c.voter == sa.bindparam("by"),
    receipts.c.decision_id == sa.bindparam("decision_id"),
)


def add(tx: Tx, receipt: Receipt) -> bool:
    """The first answer stands, except that a decision refused once may be accepted later."""
    key = {
        "request_id": receipt.request_id,
        "voter": receipt.by,
        "decision_id": receipt.decision_id,
    }
    if tx.insert_new(receipts, receipt=receipt.model_dump_json(), **key):
        return True
    if receipt.refusal is None:
        tx.execute(receipts.update().filter_by(**key).values(receipt=receipt.model_dump_json()))
    return False


class Receipts(Store):
    @writes
    def note(self, tx: Tx, receipt: Receipt, workflow: str) -> None:
        """Record a signal that changed nothing, on the timeline of the workflow that got it."""
        query = sa.select(requests.c.run_id).where(requests.c.id == receipt.request_id)
        row = tx.first(query)
        ours = row is not None and workflow_id(row.run_id, receipt.request_id) == workflow
        if not ours:
            # It must not answer for a request that belongs to another workflow.
            receipt = receipt.but(request_id=f"{workflow} {receipt.request_id}")
        if add(tx, receipt) and receipt.refusal:
            lone = workflow.partition("/")[2]
            request_id = lone or (receipt.request_id if ours else None)
            tx.events.append(timeline.refusal(receipt, None if lone else workflow, request_id))
