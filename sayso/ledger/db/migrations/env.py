"""Alembic's entry point. `sayso.ledger.db.migrate` supplies the connection, and commits."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="sayso_version")
context.run_migrations()
