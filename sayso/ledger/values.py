"""Large or secret values, which history refers to by digest.

Each belongs to a run or an external request, and its `owner` is the id of that one's workflow. Two
owners of an equal value have a copy each, so erasing one can never take it from the other.
"""

from typing import Any

import sqlalchemy as sa

from sayso.core.errors import NotFound
from sayso.core.ids import digest, keyed
from sayso.core.subjects import Subject
from sayso.ledger import owners
from sayso.ledger.database import Store, Tx, reads, writes
from sayso.ledger.schema import values

UNOWNED = ""
"""The owner of what an earlier release stored, until it is found out."""


def body_of(ref: sa.ColumnElement[str]) -> sa.ScalarSelect[Any]:
    return sa.select(values.c.body).where(values.c.ref == ref).limit(1).scalar_subquery()


_GET = sa.select(values.c.body).where(values.c.ref == sa.bindparam("ref")).limit(1)
_OWN = _GET.where(values.c.owner == sa.bindparam("owner"))


def put(tx: Tx, subject: Subject, owner: str) -> str:
    body = subject.model_dump(mode="json")
    tx.insert_new(values, ref=(ref := digest(body)), owner=owner, body=body)
    return ref


def adopt(tx: Tx, ref: str, owner: str) -> None:
    """Give an owner its own copy of a value, if an earlier release stored it."""
    if row := tx.first(_OWN, ref=ref, owner=UNOWNED):
        tx.insert_new(values, ref=ref, owner=owner, body=row.body)


def get(tx: Tx, ref: str) -> Any:
    row = tx.first(_GET, ref=ref)
    if row is None:
        raise NotFound(
            f"The ledger has no value {ref}. Was its run erased, and do all processes use the same "
            "ledger?"
        )
    return row.body


def subject(tx: Tx, ref: str) -> Subject:
    return Subject.model_validate(get(tx, ref))


def owned_subject(tx: Tx, ref: str, owner: str) -> Subject:
    """Return a subject for its owner to act on. Raises `Erased`, though another may have a copy."""
    if row := tx.first(_OWN, ref=ref, owner=owner):
        return Subject.model_validate(row.body)
    owners.refuse_if_erased(tx, owner)
    return subject(tx, ref)


class Values(Store):
    @property
    def digest_key(self) -> str:
        return self.db.digest_key

    def ref(self, value: Any) -> str:
        """Return the reference of a JSON value that may hold secrets."""
        return keyed(self.digest_key, digest(value))

    @writes
    def put(self, tx: Tx, value: Any, owner: str, ref: str | None = None) -> str:
        """Store a `Subject` or any JSON value, and return its reference.

        The owner need not be in the ledger yet. If it never comes, retention removes the value.
        """
        owners.refuse_if_erased(tx, owner)
        if isinstance(value, Subject):
            value = value.model_dump(mode="json")
            ref = digest(value)
        ref = ref or self.ref(value)
        tx.insert_new(values, ref=ref, owner=owner, body=value, early_at=tx.now)
        return ref

    @reads
    def get(self, tx: Tx, ref: str) -> Any:
        return get(tx, ref)

    @reads
    def subject(self, tx: Tx, ref: str) -> Subject:
        return subject(tx, ref)

    @reads
    def owned_subject(self, tx: Tx, ref: str, owner: str) -> Subject:
        return owned_subject(tx, ref, owner)
