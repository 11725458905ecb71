"""Add owners for large values, the audit chain, encryption keys and erasure.

Also add columns for values that queries would otherwise have to find inside JSON.
"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_TIME = sa.DateTime(timezone=True)


def _index(name: str, table: str, columns: list[str], where: str) -> None:
    only = sa.text(where)
    op.create_index(name, table, columns, sqlite_where=only, postgresql_where=only)


def upgrade() -> None:
    _give_values_owners()
    op.add_column("events", sa.Column("call_id", sa.Text()))
    op.add_column("requests", sa.Column("revision", sa.Integer()))
    op.add_column("requests", sa.Column("untouched", sa.Boolean()))
    op.add_column("requests", sa.Column("delegable", sa.Boolean()))
    op.drop_index("requests_to_fill", "requests")
    _index("requests_to_fill", "requests", ["id"], "revision IS NULL")

    op.add_column("runs", sa.Column("erased_at", _TIME))
    op.add_column("calls", sa.Column("erased_at", _TIME))
    _index("runs_to_erase", "runs", ["ended_at", "id"], "parent_id IS NULL AND erased_at IS NULL")
    _index("calls_to_erase", "calls", ["ended_at", "id"], "run_id IS NULL AND erased_at IS NULL")
    _index("runs_by_continued", "runs", ["continues"], "continues IS NOT NULL")

    op.create_table(
        "encryption_keys", sa.Column("id", sa.Text(), nullable=False), sa.PrimaryKeyConstraint("id")
    )
    op.create_table(
        "chain",
        sa.Column("number", sa.BigInteger(), nullable=False, autoincrement=False),
        sa.Column("at", _TIME, nullable=False),
        sa.Column("about", sa.Text(), nullable=False),
        sa.Column("part", sa.Text(), nullable=False),
        sa.Column("facts", sa.Text(), nullable=False),
        sa.Column("content", sa.Text()),
        sa.Column("salt", sa.Text()),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("signer", sa.Text()),
        sa.Column("signature", sa.Text()),
        sa.PrimaryKeyConstraint("number"),
    )
    op.create_index("chain_by_record", "chain", ["about"])
    # This marker makes `audit/backfill.py` add the existing rows to the audit chain, once this has
    # committed.
    op.execute("INSERT INTO versions (id, version) VALUES ('intake', 0)")


def _give_values_owners() -> None:
    owner = sa.Column("owner", sa.Text(), nullable=False, server_default="")
    if op.get_bind().dialect.name == "sqlite":  # It cannot change a primary key.
        op.rename_table("large_values", "unowned_values")
        op.create_table(
            "large_values",
            sa.Column("ref", sa.Text(), nullable=False),
            owner,
            sa.Column("body", sa.Text(), nullable=False),
            sa.PrimaryKeyConstraint("ref", "owner"),
        )
        op.execute("INSERT INTO large_values (ref, body) SELECT ref, body FROM unowned_values")
        op.drop_table("unowned_values")
    else:
        op.add_column("large_values", owner)
        op.drop_constraint("large_values_pkey", "large_values")
        op.create_primary_key("large_values_pkey", "large_values", ["ref", "owner"])
    op.add_column("large_values", sa.Column("early_at", _TIME))
    op.create_index("values_by_owner", "large_values", ["owner"])
    _index("values_stored_early", "large_values", ["early_at"], "early_at IS NOT NULL")
