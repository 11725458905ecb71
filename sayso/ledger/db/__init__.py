"""The database itself: connections, transactions, tables, column types, locks and migrations."""
