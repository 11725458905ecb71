"""What tells one ledger from another."""

import uuid

import sqlalchemy as sa

from sayso.ledger.database import Database
from sayso.ledger.schema import identity

_ID = sa.select(identity.c.id)


def identify(db: Database) -> str:
    """Made up on first use, and the same in every backup."""
    with db.reading() as tx:
        if row := tx.first(_ID):
            return str(row.id)
    with db.writing() as tx:
        tx.insert_new(identity, slot=1, id=uuid.uuid4().hex)
        return str(tx.first(_ID).id)
