"""The SQL record of runs, requests, events, executions, grants, tokens and large values."""

from sayso.ledger.ledger import Ledger

__all__ = ["Ledger"]
