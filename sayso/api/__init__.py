"""The HTTP layer: it authenticates, reads the ledger, starts workflows and sends signals."""
