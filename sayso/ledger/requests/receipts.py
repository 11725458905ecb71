"""Receipts, which say whether each decision was accepted or refused.

A decision that waits for a worker is stored in full beside its receipt.
"""

import sqlalchemy as sa

from sayso.core.ids import external_request_id
from sayso.core.requests import machine
from sayso.core.requests.decisions import Receipt, Refusal, Sent
from sayso.core.requests.state import RequestState
from sayso.core.runs import timeline
from sayso.ledger.db.database import Tx
from sayso.ledger.db.schema import receipts, requests

RECEIPT = sa.select(receipts.c.receipt).where(
    receipts.c.request_id == sa.bindparam("id"),
    receipts.c.voter == sa.bindparam("by"),
    receipts.c.decision_id == sa.bindparam("decision_id"),
)
IS_QUEUED = RECEIPT.where(receipts.c.queued.is_not(None)).exists()


def _row(receipt: Receipt) -> dict[str, str]:
    key = {"request_id": receipt.request_id, "voter": receipt.by}
    return key | {"decision_id": receipt.decision_id, "receipt": receipt.model_dump_json()}


def put(tx: Tx, receipt: Receipt, queued: Sent | None = None) -> None:
    row = {**_row(receipt), "queued": queued and queued.model_dump_json()}
    tx.write(receipts, "replace", row)


def queued(tx: Tx, request_id: str) -> list[Sent]:
    """Return a request's queued decisions, oldest first."""
    theirs = receipts.c.request_id == request_id, receipts.c.queued.is_not(None)
    found = tx.execute(sa.select(receipts.c.queued).where(*theirs)).scalars()
    return sorted(map(Sent.model_validate_json, found), key=lambda sent: (sent.at, sent.id))


def is_queued(tx: Tx, sent: Sent) -> bool:
    key = {"id": sent.request_id, "by": sent.by, "decision_id": sent.id}
    return bool(tx.first(sa.select(IS_QUEUED), **key)[0])


def refuse_queued(tx: Tx, sent: Sent, refusal: Refusal, state: RequestState) -> None:
    put(tx, receipt := sent.receipt(refusal))
    tx.emit(timeline.decision_refused(receipt, refusal), state.run_id, state.id)


def refuse_all_queued(tx: Tx, settled: RequestState) -> None:
    for sent in queued(tx, settled.id):
        refuse_queued(tx, sent, machine.already_settled(settled), settled)


def note_refusal(tx: Tx, receipt: Receipt, workflow_id: str) -> None:
    """Record a refused signal once, on the timeline of the workflow that received it."""
    assert receipt.refusal
    external = external_request_id(workflow_id)
    row = tx.first(sa.select(requests.c.run_id).where(requests.c.id == receipt.request_id))
    is_ours = row and (receipt.request_id == external or row.run_id == workflow_id)
    request_id = receipt.request_id if is_ours else external
    # The signal names a request that is not this workflow's. Store the receipt under a prefixed id,
    # so that it is not mistaken for a receipt of that request.
    if not is_ours:
        receipt = receipt.but(request_id=f"{workflow_id} {receipt.request_id}")
    if tx.insert_new(receipts, **_row(receipt)) and receipt.refusal:
        entry = timeline.decision_refused(receipt, receipt.refusal)
        tx.emit(entry, None if external else workflow_id, request_id)
