"""The ledger as the one owner of requests, with searchable runs, conversations and files."""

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
    _add_run_texts()
    _add_misfits()
    _add_conversations()
    _add_files()
    op.drop_index("requests_to_fill", "requests")
    # Nothing is lost: Temporal has each cancel too, and `runtime/migration` reads it from there.
    op.drop_table("cancellations")
    op.drop_table("grant_uses")  # Each use is also a decision in its request's state.
    op.execute("INSERT INTO versions (id, version) VALUES ('rows', 0), ('workflow format', 1)")


def _add_conversations() -> None:
    for name in ("cached_tokens", "cost_nanos", "unpriced"):
        op.add_column("runs", sa.Column(name, sa.BigInteger(), nullable=False, server_default="0"))
    op.execute("UPDATE runs SET unpriced = requests WHERE requests > 0")
    for name in ("end_user", "first_id", "conversation_id", "message_id", "files"):
        op.add_column("runs", sa.Column(name, sa.Text()))
    op.execute(
        "WITH RECURSIVE later (id, first_id) AS ("
        " SELECT DISTINCT runs.id, runs.id FROM runs JOIN runs AS next ON next.continues = runs.id"
        " WHERE runs.continues IS NULL UNION ALL"
        " SELECT runs.id, later.first_id FROM runs JOIN later ON runs.continues = later.id)"
        " UPDATE runs SET first_id = later.first_id FROM later"
        " WHERE runs.id = later.id AND runs.continues IS NOT NULL"
    )
    is_later = sa.text("first_id IS NOT NULL")
    op.create_index(
        "runs_by_conversation",
        "runs",
        ["first_id", "created_at"],
        sqlite_where=is_later,
        postgresql_where=is_later,
    )
    op.add_column("messages", sa.Column("wants_answer", sa.Boolean()))
    op.add_column("turns", sa.Column("compaction", sa.Text()))
    op.add_column("calls", sa.Column("is_late", sa.Boolean()))
    op.create_table(
        "message_ids",
        sa.Column("first_id", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("first_id", "id"),
    )
    op.create_table(
        "drafts",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False, autoincrement=False),
        sa.Column("piece", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "number"),
        prefixes=[] if op.get_bind().dialect.name == "sqlite" else ["UNLOGGED"],
    )


def _add_files() -> None:
    op.create_table(
        "files",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("sent_by", sa.Text(), nullable=False),
        sa.Column("end_user", sa.Text()),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("about", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("reserved_for", sa.Text()),
        sa.Column("run_id", sa.Text()),
        sa.Column("message_id", sa.Text()),
        sa.Column("position", sa.Integer()),
        sa.Column("is_read", sa.Boolean()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("files_by_run", "files", ["run_id", "created_at"])


def _add_misfits() -> None:
    op.add_column("calls", sa.Column("cannot_run", sa.Text()))
    is_open = sa.text("status = 'open'")
    op.create_index("calls_open", "calls", ["id"], sqlite_where=is_open, postgresql_where=is_open)
    op.create_table(
        "misfits",
        sa.Column("call_id", sa.Text(), nullable=False),
        sa.Column("about", sa.Text(), nullable=False),
        sa.Column("worker_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("call_id", "about", "worker_id"),
    )


def _add_run_texts() -> None:
    """Create the table that `rows.py` fills. It gets an index if the ledger has `pg_trgm`."""
    op.create_table(
        "run_texts",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("search", sa.Text(), nullable=False),
        sa.Column("is_private", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "id"),
    )
    ledger = op.get_bind()
    if ledger.dialect.name != "sqlite" and ledger.scalar(sa.func.to_regclass("calls_by_text")):
        op.execute(
            "CREATE INDEX runs_by_text ON run_texts USING gin"
            " ((replace(search, chr(31), '')) gin_trgm_ops) WHERE search NOT LIKE chr(1) || 'enc:%'"
        )
