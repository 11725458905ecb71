"""The ledger: Sayso's SQL database, on PostgreSQL or SQLite, and every query against it.

`Ledger` has one `Store` for each family of queries, and each store method with `@reads` or
`@writes` is one unit of database work. Plain functions that take a `Tx` are the steps that such
methods share. Nothing here calls Temporal: a transaction puts what Temporal must hear in the
outbox.

- `db`: connections, transactions, tables, column types, locks and migrations.
- `runs`: runs, their turns, messages and sub-agents, and stopping a run.
- `calls`: each call's next step, its claim, its budgets and its outcome.
- `requests`: requests, and the decisions and grants that settle them.
- `events`: timelines, the outbox and the delivery of notices.
- `queries`: read-only queries for the inbox, search, the overview and metrics.
- `audit`: the audit chain, with its verification and export.
- `access`: tokens, people, absences and who may see what.
- `maintenance`: erasure, retention, key rotation, repairs and upgrades.
"""

from sayso.ledger.ledger import Ledger

__all__ = ["Ledger"]
