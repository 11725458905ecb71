"""Bringing a ledger up to this release's schema."""

import secrets
import sqlite3
from pathlib import Path

import sqlalchemy as sa
from tenacity import retry, retry_if_exception, stop_after_delay, wait_fixed

from sayso.core.errors import ConfigError, Conflict
from sayso.core.wire.names import WORKFLOW_FORMAT
from sayso.core.wording.text import listed
from sayso.ledger.db.database import Database, Tx
from sayso.ledger.db.schema import KEY_SLOT, identity, versions
from sayso.ledger.maintenance import processes

MIGRATIONS = Path(__file__).with_name("migrations")
WORKFLOW_FORMAT_ROW = "workflow format"
_MIGRATION_LOCK = 0x5A750002


class OldProcesses(Conflict):
    """The ledger cannot be migrated yet, because an earlier release still runs on it."""


def known_revisions() -> list[str]:
    """List the schema's revisions, oldest first.

    They are read from file names, because importing Alembic would slow every start.
    """
    return sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def migrate(db: Database) -> tuple[str | None, str]:
    """Bring the ledger to this release's schema, and return its revisions before and after.

    Several processes may do so at once.
    """
    head = known_revisions()[-1]
    with db.reading() as tx:
        found = _revision(tx)
    if db.is_sqlite:
        _use_write_ahead_log(db)
    if found == head:
        return head, head
    if found:
        _require_no_old_process(db)

    from alembic import command
    from alembic.config import Config

    with db.writing() as tx:
        if not db.is_sqlite:
            tx.execute(sa.text("SET LOCAL idle_in_transaction_session_timeout = '5min'"))
            tx.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        found = _revision(tx)
        if found is None and not db.is_sqlite:
            _require_unicode(tx)
        config = Config(attributes={"connection": tx.connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        try:
            command.upgrade(config, head)
            if found is None:  # A new ledger has no workflows to move.
                tx.update(versions, WORKFLOW_FORMAT_ROW, version=WORKFLOW_FORMAT)
        except sa.exc.DBAPIError as error:
            if db.backend.is_outage(error):
                raise
            raise ConfigError(
                f"The ledger could not be migrated, and is unchanged: {str(error.orig).strip()}. "
                "Sayso needs a database of its own, in which it may create tables."
            ) from error
    return found, head


def is_current(db: Database) -> bool:
    """Tell whether the ledger has this release's schema, without migrating it."""
    with db.reading() as tx:
        return _revision(tx) == known_revisions()[-1]


def _require_no_old_process(db: Database) -> None:
    """Refuse to migrate under a live process. After the migration, no old process can start."""
    with db.reading() as tx:
        # Read the revision after the processes. If another process of this release has just
        # migrated the ledger and registered, it is then not mistaken for an old one.
        if (running := processes.alive(tx)) and _revision(tx) != known_revisions()[-1]:
            names = sorted(map(str, running))
            raise OldProcesses(
                f"An earlier release runs on this ledger: {listed(names, 'and')}. "
                "Stop each of them. One that was killed counts for 30 s more.",
                code="upgrading",
            )


def _require_unicode(tx: Tx) -> None:
    encoding = tx.execute(sa.text("SHOW server_encoding")).scalar()
    if encoding not in ("UTF8", "SQL_ASCII"):  # The latter stores any bytes as they come.
        raise ConfigError(
            f"The database's encoding is {encoding}, which cannot hold all that agents and people "
            "write. Create it with: CREATE DATABASE NAME ENCODING 'UTF8' TEMPLATE template0"
        )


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


def read_id(db: Database) -> str:
    return _identity(db, 1)


def read_digest_key(db: Database) -> str:
    return _identity(db, KEY_SLOT)


def _identity(db: Database, slot: int) -> str:
    """Return the ledger's id or its digest key, generating it on first use.

    Both are stored in the ledger, so a restored backup has the same values.
    """
    query = sa.select(identity.c.id).where(identity.c.slot == slot)
    with db.reading() as tx:
        if row := tx.first(query):
            return str(row.id)
    with db.writing() as tx:
        tx.insert_new(identity, slot=slot, id=secrets.token_hex(16))
        return str(tx.first(query).id)


def _is_busy(error: BaseException) -> bool:
    cause = getattr(error.__cause__, "orig", None)
    return getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY


# Other statements wait while SQLite is busy, but changing the journal mode fails at once.
@retry(
    retry=retry_if_exception(_is_busy),
    wait=wait_fixed(0.05),
    stop=stop_after_delay(10),
    reraise=True,
)
def _use_write_ahead_log(db: Database) -> None:
    with db.reading() as tx:
        tx.connection.exec_driver_sql("PRAGMA journal_mode=WAL")
