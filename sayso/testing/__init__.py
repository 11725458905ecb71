"""Test your own agents on Sayso's real workflows, with a scripted model and skipped time.

Harness: runs agents, decides their requests and moves the clock. In pytest, the fixture
    `sayso_harness` makes one.
scripted, call: make a model that plays fixed turns.
replay: checks that saved workflow histories replay under this release.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sayso.agents.scripted import call as call
    from sayso.agents.scripted import scripted as scripted
    from sayso.testing.harness import Harness as Harness
    from sayso.testing.histories import replay as replay

# Exports are lazy because pytest imports this package in every project that has Sayso installed.
_HOMES = {
    "Harness": "sayso.testing.harness",
    "call": "sayso.agents.scripted",
    "replay": "sayso.testing.histories",
    "scripted": "sayso.agents.scripted",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sayso.testing' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
