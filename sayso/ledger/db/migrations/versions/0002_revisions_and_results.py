"""Revisions, calls' results, queued cancellations and cursors.

The new columns start empty. `migrations/rows.py` fills them in.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("calls", sa.Column("shown", sa.Text()))
    op.add_column("calls", sa.Column("search", sa.Text()))
    op.add_column("requests", sa.Column("search_state", sa.Text()))
    op.add_column("requests", sa.Column("revisions", sa.Text()))
    unfilled = sa.text("revisions IS NULL")
    op.create_index(
        "requests_to_fill", "requests", ["id"], sqlite_where=unfilled, postgresql_where=unfilled
    )
    op.create_table(
        "cancellations",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("requested_by", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("run_id"),
    )
    op.create_table(
        "cursors",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("event_id", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
