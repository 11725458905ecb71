"""The ledger alone owns requests: queued decisions, stopped runs and the outbox."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    for name in ("instructed_by", "stopping", "cancelled_by", "retrying", "failed_in"):
        op.add_column("runs", sa.Column(name, sa.Text()))
    op.add_column("runs", sa.Column("progress", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("lost_progress", sa.Integer()))
    op.add_column("receipts", sa.Column("queued", sa.Text()))
    op.create_table(
        "outbox",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("item", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("outbox_by_time", "outbox", ["due_at"])
    op.drop_index("requests_to_fill", "requests")
    # Nothing is lost: Temporal has each cancel too, and `runtime/migration` reads it from there.
    op.drop_table("cancellations")
    op.drop_table("grant_uses")  # Each use is also a decision in its request's state.
    op.execute("INSERT INTO versions (id, version) VALUES ('rows', 0), ('workflow format', 1)")
