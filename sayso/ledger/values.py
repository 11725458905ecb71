"""Large or secret values, which history refers to by digest."""

from typing import Any

import sqlalchemy as sa

from sayso.core.errors import NotFound
from sayso.core.ids import digest
from sayso.core.subjects import Subject
from sayso.ledger.database import Store, Tx, reads, writes
from sayso.ledger.schema import values

_GET = sa.select(values.c.body).where(values.c.ref == sa.bindparam("ref"))


def put(tx: Tx, value: Any) -> str:
    body = value.model_dump(mode="json") if isinstance(value, Subject) else value
    ref = digest(body)
    tx.insert_new(values, ref=ref, body=body)
    return ref


def get(tx: Tx, ref: str) -> Any:
    row = tx.first(_GET, ref=ref)
    if row is None:
        raise NotFound(f"The ledger has no value {ref}. Do all processes use the same ledger?")
    return row.body


def subject(tx: Tx, ref: str) -> Subject:
    return Subject.model_validate(get(tx, ref))


class Values(Store):
    @writes
    def put(self, tx: Tx, value: Any) -> str:
        """Store a `Subject` or any JSON value, and return its reference."""
        return put(tx, value)

    @reads
    def get(self, tx: Tx, ref: str) -> Any:
        return get(tx, ref)

    @reads
    def subject(self, tx: Tx, ref: str) -> Subject:
        return subject(tx, ref)
