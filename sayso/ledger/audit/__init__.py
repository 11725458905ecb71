"""The audit chain: what it covers, adding to it, verifying it and exporting it."""
