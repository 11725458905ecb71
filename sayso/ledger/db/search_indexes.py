"""PostgreSQL's trigram indexes for search, and adding them to a ledger that lacks them.

Without them, a search for a rare word reads every row. Encrypted text is not indexed.
"""

import sqlalchemy as sa

from sayso.core.errors import ConfigError
from sayso.ledger.db.database import Database

# The queries are built from these too, since PostgreSQL uses an index only for the same expression
# and condition. The migrations have their own copies, which a test compares with these.
IN_CLEAR = "search NOT LIKE chr(1) || 'enc:%'"
REQUEST_TEXT = "replace(search || chr(10) || coalesce(search_state, ''), chr(31), '')"
TEXT = "replace(search, chr(31), '')"
_INDEXES = {
    "requests_by_text": f"requests USING gin (({REQUEST_TEXT}) gin_trgm_ops)"
    f" WHERE settled_at IS NOT NULL AND {IN_CLEAR}",
    "calls_by_text": f"calls USING gin (({TEXT}) gin_trgm_ops) WHERE {IN_CLEAR}",
    "runs_by_text": f"run_texts USING gin (({TEXT}) gin_trgm_ops) WHERE {IN_CLEAR}",
}


def add_missing(db: Database) -> bool:
    """Build the indexes that the ledger lacks, and return whether there were any.

    Writes to those tables wait until this is done. Raises `ConfigError` if the extension is
    not installed, or the ledger's role may not add it.
    """
    if db.is_sqlite:
        return False
    try:
        with db.writing() as tx:
            missing = [
                name
                for name in _INDEXES
                if tx.execute(sa.select(sa.func.to_regclass(name))).scalar() is None
            ]
            if missing:
                tx.execute(sa.text("CREATE EXTENSION IF NOT EXISTS pg_trgm"))
            for name in missing:
                tx.execute(sa.text(f"CREATE INDEX {name} ON {_INDEXES[name]}"))
    except sa.exc.DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        raise ConfigError(
            f"Search has no index: {cause}. Have the database's owner run "
            "`CREATE EXTENSION pg_trgm`, and then run `sayso migrate` again."
        ) from error
    return bool(missing)
