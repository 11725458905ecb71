"""Migrations of the ledger. Only they know what earlier releases stored."""
