"""Read-only queries for the inbox, search, the overview, metrics and suggested rules."""
