"""Budgets, the provider's people, absences, and reloads."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("processes", sa.Column("revision", sa.Integer()))
    of_set_up = sa.text("run_id IS NULL AND request_id IS NULL")
    op.create_index(
        "events_of_set_up", "events", ["id"], sqlite_where=of_set_up, postgresql_where=of_set_up
    )
    op.create_table(
        "charges",
        sa.Column("call_id", sa.Text(), nullable=False),
        sa.Column("rule", sa.Text(), nullable=False),
        sa.Column("pool", sa.Text(), nullable=False),
        sa.Column("shape", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text()),
        sa.Column("amount", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("call_id", "rule", "pool"),
    )
    op.create_index("charges_by_pool", "charges", ["pool", "at"])
    op.create_index("charges_by_age", "charges", ["at"])
    op.create_index("charges_by_run", "charges", ["run_id"])
    op.create_table(
        "members",
        sa.Column("issuer", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("member", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("issuer", "subject"),
    )
    op.create_table(
        "absences",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("deputy", sa.Text(), nullable=False),
        sa.Column("until", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "versions",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
