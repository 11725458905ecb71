"""Named row locks, each with a change counter and a JSON body. Their table is `versions`."""

from collections.abc import Mapping
from typing import Any, TypeVar

import sqlalchemy as sa

from sayso.ledger.db.database import Tx
from sayso.ledger.db.schema import versions

T = TypeVar("T")

_FILES = 8
_ONE = sa.select(versions).where(versions.c.id == sa.bindparam("id"))
_LOCK = _ONE.with_for_update()


def read(tx: Tx, id: str) -> int:
    """Return a lock's change counter, without locking."""
    return int(row.version) if (row := tx.first(_ONE, id=id)) else 0


def body(tx: Tx, id: str) -> Any:
    return row.body if (row := tx.first(_ONE, id=id)) else None


def lock(tx: Tx, id: str) -> Any:
    """Lock the row until the transaction ends, creating it if need be, and return it."""
    if (row := tx.first(_LOCK, id=id)) is None:
        tx.insert_new(versions, id=id, version=0)
    return row or tx.first(_LOCK, id=id)


def advance(tx: Tx, id: str, body: Any = None) -> None:
    """Lock the row, add one to its change counter and replace its body."""
    tx.update(versions, id, version=lock(tx, id).version + 1, body=body)


def with_latest(by_file: Mapping[str, T], file: str, value: T) -> dict[str, T]:
    """Return `by_file` with this config file's value last, and only the latest few files kept.

    Each deploy may use a new path, so the mapping would otherwise grow for ever.
    """
    others = [(name, each) for name, each in by_file.items() if name != file]
    return dict([*others, (file, value)][-_FILES:])
