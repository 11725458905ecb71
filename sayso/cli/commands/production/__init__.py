"""The commands under "Production": the servers, upgrades, audit, keys and erasure."""
