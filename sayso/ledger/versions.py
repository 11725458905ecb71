"""Rows that stand for something which several processes change: each is a lock and a counter."""

from typing import Any

import sqlalchemy as sa

from sayso.ledger.database import Tx
from sayso.ledger.schema import versions

_ONE = sa.select(versions).where(versions.c.id == sa.bindparam("id"))
_LOCK = _ONE.with_for_update()


def read(tx: Tx, id: str) -> int:
    return int(row.version) if (row := tx.first(_ONE, id=id)) else 0


def body(tx: Tx, id: str) -> Any:
    return row.body if (row := tx.first(_ONE, id=id)) else None


def lock(tx: Tx, id: str) -> Any:
    """Return the row, which no other transaction gets until this one ends."""
    if (row := tx.first(_LOCK, id=id)) is None:
        tx.insert_new(versions, id=id, version=0)
    return row or tx.first(_LOCK, id=id)


def advance(tx: Tx, id: str, body: Any = None) -> None:
    tx.update(versions, id, version=lock(tx, id).version + 1, body=body)
