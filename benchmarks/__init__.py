"""Sayso beside its peers, and against its targets. Run `python -m benchmarks --help`."""
