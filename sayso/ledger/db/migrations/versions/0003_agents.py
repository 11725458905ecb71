"""Context, results, usage, messages, follow-ups and sub-agents."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for name in ("context", "shown_context", "secrets", "result"):
        op.add_column("runs", sa.Column(name, sa.Text()))
    for name in ("requests", "input_tokens", "output_tokens"):
        op.add_column("runs", sa.Column(name, sa.BigInteger(), nullable=False, server_default="0"))
    for name in ("parent_id", "parent_call_id", "continues"):
        op.add_column("runs", sa.Column(name, sa.Text()))
    op.add_column("runs", sa.Column("inherited_turns", sa.Integer()))
    op.add_column("turns", sa.Column("feedback", sa.Text()))
    op.add_column("executions", sa.Column("delegated", sa.Text()))
    op.create_table(
        "lineage",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("distance", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("ancestor_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "distance"),
    )
    op.create_index("lineage_by_ancestor", "lineage", ["ancestor_id", "run_id"])
    op.create_table(
        "messages",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("sender", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("step", sa.Integer()),
        sa.PrimaryKeyConstraint("run_id", "id"),
    )
