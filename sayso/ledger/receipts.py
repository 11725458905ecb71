"""The workflow's answer to each signal."""

import sqlalchemy as sa

from sayso.core import timeline
from sayso.core.decisions import Receipt
from sayso.core.ids import external_request_id
from sayso.core.machine import not_pending
from sayso.core.requests import RequestState
from sayso.ledger.database import Store, Tx, writes
from sayso.ledger.schema import receipts, requests

RECEIPT = sa.select(receipts.c.receipt).where(
    receipts.c.request_id == sa.bindparam("id"),
    receipts.c.voter == sa.bindparam("by"),
    receipts.c.decision_id == sa.bindparam("decision_id"),
)


def add(tx: Tx, receipt: Receipt, *, counted: bool = False) -> bool:
    """Store the answer to a decision. The first is kept, unless a later signal was `counted`."""
    key = {
        "request_id": receipt.request_id,
        "voter": receipt.by,
        "decision_id": receipt.decision_id,
    }
    if tx.insert_new(receipts, receipt=receipt.model_dump_json(), **key):
        return True
    if counted:
        tx.execute(receipts.update().filter_by(**key).values(receipt=receipt.model_dump_json()))
    return False


def was_refused(tx: Tx, receipt: Receipt) -> bool:
    """Tell whether this very signal has been answered with a refusal."""
    row = tx.first(RECEIPT, id=receipt.request_id, by=receipt.by, decision_id=receipt.decision_id)
    first = row and Receipt.model_validate_json(row.receipt)
    return bool(first and first.refusal and first.fingerprint == receipt.fingerprint)


class Receipts(Store):
    @writes
    def note(self, tx: Tx, receipt: Receipt, workflow: str) -> None:
        """Record a signal that changed nothing, on the timeline of the workflow that got it."""
        _note(tx, receipt, workflow, _request_of(tx, receipt, workflow))

    @writes
    def screen(self, tx: Tx, receipt: Receipt, workflow: str) -> bool:
        """Judge a signal for a request that the workflow is not holding.

        True means keep it: the request is pending, and a workflow that was reset or has
        continued as new is about to take it up again.
        """
        state = _request_of(tx, receipt, workflow)
        if state and state.pending:
            return True
        _note(tx, receipt.but(refusal=not_pending(receipt.request_id, state)), workflow, state)
        return False


def _request_of(tx: Tx, receipt: Receipt, workflow: str) -> RequestState | None:
    row = tx.first(sa.select(requests.c.state).where(requests.c.id == receipt.request_id))
    state = RequestState.model_validate_json(row.state) if row else None
    return state if state and state.workflow_id == workflow else None


def _note(tx: Tx, receipt: Receipt, workflow: str, state: RequestState | None) -> None:
    if state is None:
        # It must not answer for a request of another workflow, or one that is yet to open.
        receipt = receipt.but(request_id=f"{workflow} {receipt.request_id}")
    if add(tx, receipt) and receipt.refusal:
        external = external_request_id(workflow)
        request_id = state.id if state else external
        entry = timeline.decision_refused(receipt, receipt.refusal)
        tx.emit(entry, None if external else workflow, request_id)
