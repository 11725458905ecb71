"""The SQLite backend, with the same methods for transactions as the PostgreSQL backend."""

import sqlite3
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from sayso.core.errors import ConfigError

_OUTAGES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}


class Sqlite:
    def __init__(self, url: sa.URL, busy_seconds: float, **options: Any) -> None:
        _create(Path(str(url.database)))
        connect_args = {"isolation_level": None, "timeout": busy_seconds}
        self.engine = sa.create_engine(url, connect_args=connect_args, **options)
        sa.event.listen(self.engine, "connect", _configure)
        sa.event.listen(self.engine, "handle_error", _reopen_if_read_only)

    def now(self) -> datetime:
        """Return this machine's time, since every process that uses the file runs here."""
        return datetime.now(UTC)

    def begin(
        self, connection: sa.Connection, write: bool, timeout: float | None, snapshot: bool
    ) -> None:
        if write or snapshot:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")

    def lock_commits(
        self, connection: sa.Connection, query: str = "SELECT 1", kinds: object = ()
    ) -> Any:
        """Return the first row of `query`. SQLite allows only one writer, so no lock is needed."""
        return connection.exec_driver_sql(query).first()

    def notify(self, connection: sa.Connection, kind: str) -> None:
        """Do nothing. SQLite has no listeners, so its readers poll."""

    def rewrite_file(self, connection: sa.Connection) -> None:
        """Rebuild the file, and empty the write-ahead log unless a reader is using the log.

        Even with `secure_delete`, a row that has moved can leave a copy in a page's unused space.
        """
        connection.exec_driver_sql("VACUUM")
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()

    def is_outage(self, error: sa.exc.DBAPIError) -> bool:
        """Tell whether the same work may succeed later."""
        return _code(error.orig) in _OUTAGES


def is_damaged(error: sa.exc.DBAPIError) -> bool:
    return _code(error.orig) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _code(error: BaseException | None) -> int:
    """Return the primary result code, which is the low byte of the extended one."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _create(path: Path) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The file holds unmasked arguments, so only its owner may read it. An existing file is left
        # alone, because opening and closing it would drop SQLite's locks on it.
        if not path.exists():
            path.touch(mode=0o600)
    except OSError as error:
        raise ConfigError(f"Cannot create the ledger at {path}: {error.strerror}.") from None


def _configure(connection: sqlite3.Connection, record: object) -> None:
    connection.execute("PRAGMA synchronous=FULL")
    # Otherwise what is erased or encrypted would stay readable in the file's free space.
    connection.execute("PRAGMA secure_delete=ON")


def _reopen_if_read_only(context: sa.engine.ExceptionContext) -> None:
    """Drop every pooled connection, because a connection that opened read-only stays read-only."""
    if _code(context.original_exception) == sqlite3.SQLITE_READONLY:
        context.is_disconnect = True
