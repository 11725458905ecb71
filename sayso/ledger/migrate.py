"""Bringing a ledger up to this release's schema."""

import sqlite3
import time
from pathlib import Path

import sqlalchemy as sa

from sayso.core.errors import ConfigError, Unavailable
from sayso.ledger.database import Database, Tx

MIGRATIONS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = 0x5A750002


def known_revisions() -> list[str]:
    """Oldest first. Read from file names, because importing Alembic slows every start."""
    return sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def migrate(db: Database) -> tuple[str | None, str]:
    """Return the revisions before and after. Safe when several processes start at once."""
    head = known_revisions()[-1]
    with db.reading() as tx:
        found = _revision(tx)
    if db.is_sqlite:
        _use_write_ahead_log(db)
    if found == head:
        return head, head

    from alembic import command
    from alembic.config import Config

    with db.writing() as tx:
        if not db.is_sqlite:
            tx.execute(sa.text("SET LOCAL idle_in_transaction_session_timeout = '5min'"))
            tx.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        found = _revision(tx)
        config = Config(attributes={"connection": tx.connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        try:
            command.upgrade(config, head)
        except sa.exc.DBAPIError as error:
            raise ConfigError(
                f"The ledger could not be migrated, and is unchanged: {str(error.orig).strip()}. "
                "Sayso needs a database of its own, in which it may create tables."
            ) from error
    return found, head


def _revision(tx: Tx) -> str | None:
    if not sa.inspect(tx.connection).has_table("sayso_version"):
        return None
    found: str | None = tx.execute(sa.text("SELECT version_num FROM sayso_version")).scalar()
    if found is not None and found not in known_revisions():
        raise ConfigError(
            f"The ledger is at schema {found}, which is newer than this Sayso's "
            f"{known_revisions()[-1]}. It was left untouched. Upgrade Sayso."
        )
    return found


def _use_write_ahead_log(db: Database) -> None:
    # Changing the journal mode does not wait for other connections, as statements do.
    for tries_left in reversed(range(200)):
        try:
            with db.reading() as tx:
                tx.connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            return
        except Unavailable as error:
            code = getattr(getattr(error.__cause__, "orig", None), "sqlite_errorcode", None)
            if code != sqlite3.SQLITE_BUSY or not tries_left:
                raise
            time.sleep(0.05)
