"""What a worker and an API both stand on: settings, config, the ledger and Temporal."""
