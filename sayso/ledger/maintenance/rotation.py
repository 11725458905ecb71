"""Rewriting every encrypted column under the first key, while Sayso runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_fixed

from sayso.core.errors import ConfigError, Conflict, Unavailable, Unreadable
from sayso.core.wording.text import listed
from sayso.ledger.db.columns import is_encrypted
from sayso.ledger.db.database import Database, Tx
from sayso.ledger.db.paging import batches
from sayso.ledger.db.schema import encryption_keys, files, metadata
from sayso.ledger.maintenance import processes

_AT_ONCE = 100
_FILES_AT_ONCE = 4  # Each may have megabytes.


@dataclass
class Rotation:
    """A key rotation. Iterating over `faults()` does the work. Safe to interrupt and repeat."""

    db: Database
    rewritten: int = 0

    def faults(self) -> Iterator[str]:
        """Re-encrypt every value that can be decrypted, and yield a fault for each other value."""
        if not self.db.keys:
            raise ConfigError("SAYSO_ENCRYPTION_KEYS is not set. `sayso keys create` prints a key.")
        with self.db.reading() as tx:
            self._require_agreement(tx)
        whole = True
        for table in metadata.sorted_tables:
            if columns := [column for column in table.c if is_encrypted(column.type)]:
                for fault in self._of_table(table, columns):
                    whole = False
                    yield fault
        with self.db.writing() as tx:
            self._require_agreement(tx)
            if whole:
                others = encryption_keys.c.id != self.db.keys.ids[0]
                tx.execute(encryption_keys.delete().where(others))

    def _require_agreement(self, tx: Tx) -> None:
        """Raise `Conflict` unless every live process has the same first key as this process."""
        first = self.db.keys.ids[:1]
        if others := [each for each in processes.alive(tx) if (each.keys or ())[:1] != first]:
            raise Conflict(
                f"The key {first[0]} is not the first in SAYSO_ENCRYPTION_KEYS for "
                f"{listed(map(str, others), 'and')}. Restart every process with it first."
            )

    def _of_table(self, table: sa.Table, columns: Sequence[sa.Column[Any]]) -> Iterator[str]:
        key, cipher = list(table.primary_key), self.db.cipher
        stored = [_raw(column).label(f"raw_{column.name}") for column in columns]
        size = _FILES_AT_ONCE if table is files else _AT_ONCE
        for rows in batches(self.db, sa.select(*key, *stored), key, size):
            changes: dict[sa.Column[Any], list[dict[str, Any]]] = {each: [] for each in columns}
            for row in rows:
                place = {f"key_{column.name}": row._mapping[column] for column in key}
                for column, old in zip(columns, row[len(key) :], strict=True):
                    try:
                        text = old and cipher.decrypt(old)
                    except Unreadable as error:
                        yield f"{column} of {', '.join(map(str, place.values()))}: {error}"
                        continue
                    if text and not cipher.is_current(old):
                        changes[column].append({**place, "old": old, "new": cipher.encrypt(text)})
            if any(changes.values()):
                self._write(table, changes)
                self.rewritten += sum(map(len, changes.values()))

    # On a deadlock with a worker, PostgreSQL may abort this transaction.
    @retry(
        retry=retry_if_exception_type(Unavailable),
        wait=wait_fixed(0.5),
        stop=stop_after_attempt(3),
        reraise=True,
    )
    def _write(self, table: sa.Table, changes: dict[sa.Column[Any], list[dict[str, Any]]]) -> None:
        place = [column == sa.bindparam(f"key_{column.name}") for column in table.primary_key]
        old, new = (sa.bindparam(name, type_=sa.Text) for name in ("old", "new"))
        with self.db.writing() as tx:
            for column, rows in changes.items():
                # A value that has changed since it was read is under the first key already.
                update = table.update().where(*place, _raw(column) == old).values({column: new})
                if rows:
                    tx.execute(update, rows)


def _raw(column: sa.Column[Any]) -> sa.ColumnElement[str]:
    return sa.type_coerce(column, sa.Text)
