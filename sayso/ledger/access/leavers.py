"""When each name was given up, so that its next holder cannot see the previous holder's runs."""

from collections.abc import Collection, Mapping
from datetime import datetime

from sayso.ledger.db import locks
from sayso.ledger.db.database import Tx

_ROW = "leavers"
Marks = Mapping[str, Collection[str]]
"""What identifies each name's holder: addresses, or an account at the identity provider."""


def note_left(tx: Tx, leavers: Marks) -> None:
    left = dict(locks.lock(tx, _ROW).body or {})
    for name, marks in leavers.items():
        left[name] = [*left.get(name, ()), {"at": tx.now.isoformat(), "marks": sorted(marks)}]
    locks.advance(tx, _ROW, left)


def note_back(tx: Tx, holders: Marks) -> None:
    """Forget that someone left, if they have their name again and nobody had it in between."""
    before = locks.lock(tx, _ROW).body or {}
    left = {name: list(times) for name, times in before.items()}
    for name, times in left.items():
        while times and not set(times[-1]["marks"]).isdisjoint(holders.get(name, ())):
            times.pop()
    if left != before:
        locks.advance(tx, _ROW, {name: times for name, times in left.items() if times})


def last_left(tx: Tx) -> dict[str, datetime]:
    left = locks.body(tx, _ROW) or {}
    return {name: datetime.fromisoformat(times[-1]["at"]) for name, times in left.items()}
