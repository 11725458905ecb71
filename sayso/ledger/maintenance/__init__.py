"""Work on the ledger as a whole: erasure, retention, key rotation, repairs and upgrades."""
