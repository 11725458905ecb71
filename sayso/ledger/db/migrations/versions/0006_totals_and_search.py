"""Running totals for the metrics, and indexes that spare queries from reading every settled row."""

import logging

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

log = logging.getLogger("sayso.ledger")

_BOUNDS = (10, 60, 300, 1800, 3600, 4 * 3600, 86400, 3 * 86400, 7 * 86400)
_IN_CLEAR = "search NOT LIKE chr(1) || 'enc:%'"


def upgrade() -> None:
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    op.create_table(
        "totals",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("total", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name", "label", "detail"),
    )
    _count_what_is_there(is_sqlite)
    stuck = sa.text("stuck IS NOT NULL")
    op.create_index("runs_stuck", "runs", ["id"], sqlite_where=stuck, postgresql_where=stuck)
    op.create_index("runs_by_starter", "runs", ["started_by"])
    op.create_index("requests_by_starter", "requests", ["started_by"])
    op.create_index("audience_by_name", "audience", ["name"])
    if not is_sqlite:
        _index_trigrams()


def _count_what_is_there(is_sqlite: bool) -> None:
    took = (
        "(julianday(settled_at) - julianday(created_at)) * 86400.0"
        if is_sqlite
        else "extract(epoch FROM settled_at - created_at)"
    )
    bucket = " ".join(f"WHEN {took} <= {bound} THEN '{bound}'" for bound in _BOUNDS)
    decided = "requests WHERE status IN ('approved', 'rejected', 'answered')"
    decided += " AND settled_at > created_at"
    for query in (
        "'requests', kind, status, count(*) FROM requests WHERE status <> 'pending' GROUP BY 2, 3",
        "'calls', status, '', count(*) FROM calls WHERE status <> 'open' GROUP BY 2",
        f"'decided', CASE {bucket} ELSE 'more' END, '', count(*) FROM {decided} GROUP BY 2",
        f"'decided', 'milliseconds', '', CAST(coalesce(sum({took}), 0) * 1000 AS BIGINT) "
        f"FROM {decided}",
        *(
            f"'usage', agent, '{name}', sum({name}) FROM runs "
            "WHERE parent_id IS NULL AND requests > 0 GROUP BY 2"
            for name in ("requests", "input_tokens", "output_tokens")
        ),
    ):
        op.execute(f"INSERT INTO totals (name, label, detail, total) SELECT {query}")


def _index_trigrams() -> None:
    """Index the unencrypted text of settled requests and ended calls.

    If `pg_trgm` is unavailable, no index is built. Search still works, but slowly.
    """
    of_request = "replace(search || chr(10) || coalesce(search_state, ''), chr(31), '')"
    try:
        with op.get_bind().begin_nested():
            op.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
            op.execute(
                f"CREATE INDEX requests_by_text ON requests USING gin (({of_request}) gin_trgm_ops)"
                f" WHERE settled_at IS NOT NULL AND {_IN_CLEAR}"
            )
            op.execute(
                "CREATE INDEX calls_by_text ON calls"
                f" USING gin ((replace(search, chr(31), '')) gin_trgm_ops) WHERE {_IN_CLEAR}"
            )
    except sa.exc.DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        log.warning("Search will have no index, since pg_trgm cannot be used: %s", cause)
