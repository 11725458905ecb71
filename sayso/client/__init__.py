"""`Client` and `SyncClient`, which call Sayso's HTTP API, and their `gate` decorator."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sayso.client.client import Client
    from sayso.client.methods import Decided
    from sayso.client.sync import SyncClient

__all__ = ["Client", "Decided", "SyncClient"]
# Exports are lazy because `sayso hook` needs only `connection`, and starts for every tool call.
_HOMES = {"Client": "client", "Decided": "methods", "SyncClient": "sync"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sayso.client' has no attribute {name!r}")
    return getattr(import_module(f"sayso.client.{_HOMES[name]}"), name)
