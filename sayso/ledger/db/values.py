"""Large or secret values, which a workflow's history refers to by digest.

Each value belongs to a run or an external request, whose workflow id is the value's `owner`. Two
owners of equal values have a copy each, so erasing one owner never affects the other.
"""

from typing import Any

import sqlalchemy as sa

from sayso.core.calls.subjects import Subject
from sayso.core.errors import NotFound
from sayso.core.ids import digest, keyed
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.schema import values
from sayso.ledger.runs import owners

UNOWNED = ""
"""The `owner` of a value that release 0.1.0 stored without an owner."""


def body_of(ref: sa.ColumnElement[str]) -> sa.ScalarSelect[Any]:
    return sa.select(values.c.body).where(values.c.ref == ref).limit(1).scalar_subquery()


_GET = sa.select(values.c.body).where(values.c.ref == sa.bindparam("ref")).limit(1)


def put(tx: Tx, subject: Subject, owner: str) -> str:
    body = subject.model_dump(mode="json")
    tx.insert_missing(values, ref=(ref := digest(body)), owner=owner, body=body)
    remember(tx, ref, subject)
    return ref


def put_json(tx: Tx, value: Any, owner: str, **more: Any) -> str:
    ref = keyed(tx.db.digest_key, digest(value))
    tx.insert_missing(values, ref=ref, owner=owner, body=value, **more)
    return ref


def remember(tx: Tx, ref: str, subject: Subject) -> None:
    """Cache a subject that the caller already has, so that the transaction need not read it."""
    tx.known[Subject, ref] = subject


def get(tx: Tx, ref: str) -> Any:
    row = tx.first(_GET, ref=ref)
    if row is None:
        raise NotFound(
            f"The ledger has no value {ref}. Was its run erased, and do all processes use the same "
            "ledger?"
        )
    return row.body


def subject(tx: Tx, ref: str) -> Subject:
    if (Subject, ref) not in tx.known:
        remember(tx, ref, Subject.model_validate(get(tx, ref)))
    known: Subject = tx.known[Subject, ref]
    return known


class Values(Store):
    @property
    def digest_key(self) -> str:
        return self.db.digest_key

    def ref(self, value: Any) -> str:
        """Return the reference of a JSON value that may hold secrets."""
        return keyed(self.digest_key, digest(value))

    @writes
    def put(self, tx: Tx, owner: str, *stored: Any) -> list[str]:
        """Store `Subject`s or JSON values, and return their references.

        The owner need not be in the ledger yet. If the owner is never recorded, retention removes
        the JSON values.
        """
        owners.refuse_if_erased(tx, owner)
        return [
            put(tx, each, owner)
            if isinstance(each, Subject)
            else put_json(tx, each, owner, early_at=tx.now)
            for each in stored
        ]

    @reads
    def get(self, tx: Tx, ref: str) -> Any:
        return get(tx, ref)

    @reads
    def subject(self, tx: Tx, ref: str) -> Subject:
        return subject(tx, ref)
