"""The delivery status of each notice, with the receipt that its channel asked to keep."""

from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from sayso.core.base import JsonObject
from sayso.core.masking.masks import Masked
from sayso.core.requests.notices import Notice
from sayso.core.runs import timeline
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.schema import deliveries, requests

DeliveryStatus = Literal["sent", "retrying", "failed", "skipped"]


@dataclass(frozen=True)
class Delivery:
    status: DeliveryStatus
    attempts: int
    receipt: JsonObject


class Deliveries(Store):
    @reads
    def get(self, tx: Tx, notice: Notice) -> Delivery | None:
        row = tx.first(sa.select(deliveries).filter_by(id=notice.id))
        return Delivery(row.status, row.attempts, row.receipt or {}) if row else None

    @reads
    def for_channel(self, tx: Tx, notice: Notice) -> dict[str, Delivery]:
        """Return the deliveries for the notice's request and channel, by id, oldest first."""
        query = sa.select(deliveries).filter_by(request_id=notice.request_id)
        query = query.filter_by(channel=notice.channel)
        rows = tx.execute(query.order_by(deliveries.c.at, deliveries.c.id))
        return {row.id: Delivery(row.status, row.attempts, row.receipt or {}) for row in rows}

    @writes
    def keep(self, tx: Tx, notice: Notice, receipt: JsonObject) -> None:
        """Store a channel's receipt, such as the id of the message that it posted."""
        _begin(tx, notice)
        tx.update(deliveries, notice.id, receipt=receipt)

    @writes
    def record(
        self, tx: Tx, notice: Notice, attempt: int, status: DeliveryStatus, summary: Masked
    ) -> None:
        """Record an attempt's outcome once, and put it on the timeline unless it was skipped."""
        _begin(tx, notice)
        update = deliveries.update().filter_by(id=notice.id, status="retrying")
        update = update.where(deliveries.c.attempts < attempt)
        taken = tx.execute(update.values(status=status, attempts=attempt)).rowcount
        if taken and status != "skipped":
            its_run = sa.select(requests.c.run_id).filter_by(id=notice.request_id)
            where = notice.run_id or tx.execute(its_run).scalar(), notice.request_id or None
            tx.emit(timeline.delivery(notice, attempt, status, summary), *where)


def _begin(tx: Tx, notice: Notice) -> None:
    fields = notice.model_dump(include={"id", "request_id", "channel", "kind", "revision"})
    tx.insert_new(deliveries, status="retrying", attempts=0, at=tx.now, **fields)
