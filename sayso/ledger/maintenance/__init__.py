"""Work on the ledger as a whole: erasure, retention, key rotation, repairs and upgrades.

The registry of running workers and APIs is here too.
"""
