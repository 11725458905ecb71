"""Large or secret values, which history refers to by digest."""

from typing import Any

import sqlalchemy as sa

from sayso.core.errors import NotFound
from sayso.core.ids import digest, keyed
from sayso.core.subjects import Subject
from sayso.ledger.database import Store, Tx, reads, writes
from sayso.ledger.schema import values

_GET = sa.select(values.c.body).where(values.c.ref == sa.bindparam("ref"))


def put(tx: Tx, subject: Subject) -> str:
    body = subject.model_dump(mode="json")
    tx.insert_new(values, ref=(ref := digest(body)), body=body)
    return ref


def get(tx: Tx, ref: str) -> Any:
    row = tx.first(_GET, ref=ref)
    if row is None:
        raise NotFound(f"The ledger has no value {ref}. Do all processes use the same ledger?")
    return row.body


def subject(tx: Tx, ref: str) -> Subject:
    return Subject.model_validate(get(tx, ref))


class Values(Store):
    key = ""
    """A secret that never leaves the ledger. It is known once the ledger has been migrated."""

    def ref(self, value: Any) -> str:
        """Return the reference of a JSON value that may hold secrets."""
        return keyed(self.key, digest(value))

    @writes
    def put(self, tx: Tx, value: Any, ref: str | None = None) -> str:
        """Store a `Subject` or any JSON value, and return its reference."""
        if isinstance(value, Subject):
            return put(tx, value)
        tx.insert_new(values, ref=(ref := ref or self.ref(value)), body=value)
        return ref

    @reads
    def get(self, tx: Tx, ref: str) -> Any:
        return get(tx, ref)

    @reads
    def subject(self, tx: Tx, ref: str) -> Subject:
        return subject(tx, ref)
