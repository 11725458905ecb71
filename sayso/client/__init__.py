"""The HTTP API from Python."""

from sayso.client.client import Client
from sayso.client.runs import Decided
from sayso.client.sync import SyncClient

__all__ = ["Client", "Decided", "SyncClient"]
