"""Tracking who holds each name in the config, so that the name's next holder inherits nothing.

When a name changes hands, its tokens, sign-ins, e-mailed links and grants are revoked.

Several config files may be used on one ledger, as by `sayso dev` and `sayso demo`. When a name is
removed from a file, its credentials are revoked at once. A name that a different file merely lacks
may still be in use, so its credentials are revoked only if the name later appears in a file that
did not have it.
"""

from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sa
from pydantic import Field

from sayso.core.base import Record
from sayso.core.errors import Conflict
from sayso.core.people.members import is_same_holder
from sayso.ledger.access import leavers, people
from sayso.ledger.access.tokens import revoke_all
from sayso.ledger.db import locks
from sayso.ledger.db.database import Store, Tx, writes
from sayso.ledger.db.schema import grants, members, tokens
from sayso.ledger.maintenance import processes

_ROW = "holders"
HoldersByName = Mapping[str, Sequence[str]]
"""For each name, its holder's role and addresses, as `holder_of` lists them."""


class _Known(Record):
    files: dict[str, dict[str, list[str]]] = Field(default_factory=dict)
    """Each config file's names when it was last used. The most recently used file is last."""
    absent: list[str] = Field(default_factory=list)
    """Names that some file lacked, and that may still have credentials."""

    def last_of(self, file: str) -> dict[str, list[str]]:
        """Return the names that a config file had when it was last used.

        A path that was never used is taken to be the most recently used file, moved to a new place.
        """
        return self.files.get(file, next(reversed(self.files.values()), {}))

    def with_new_holders(self, file: str, holders: HoldersByName) -> set[str]:
        before, absent = self.last_of(file), set(self.absent)
        return {
            name
            for name, holder in holders.items()
            if (not is_same_holder(before[name], holder) if name in before else name in absent)
        }


class Holders(Store):
    @writes
    def note(self, tx: Tx, file: str, holders: HoldersByName) -> set[str]:
        """Record a file's names. Revoke and return the names that were removed or changed hands."""
        known = _locked(tx)
        before = known.last_of(file)
        # If no file has been recorded yet, the credentials show which names have been in use.
        latest = next(reversed(known.files.values())) if known.files else _with_credentials(tx)
        ended = known.with_new_holders(file, holders) | (
            known.files.get(file, {}).keys() - holders.keys()
        )
        _revoke(tx, known, ended)
        leavers.note_back(tx, {name: holder[1:] for name, holder in holders.items()})
        # If the config has dropped a name's addresses, remember the old ones. Addresses that the
        # name gets later are compared with them, to see whether it has changed hands.
        kept = before.keys() - ended
        now = {
            name: before[name] if len(each) == 1 and name in kept else list(each)
            for name, each in holders.items()
        }
        absent = {*known.absent, *latest} - holders.keys() - ended
        _store(tx, _Known(files=locks.with_latest(known.files, file, now), absent=sorted(absent)))
        return ended

    @writes
    def note_one(self, tx: Tx, file: str, name: str, holder: Sequence[str]) -> None:
        """Before a name gets a new credential, revoke the credentials of any earlier holder."""
        known = _locked(tx)
        if known.with_new_holders(file, {name: holder}):
            if name in known.last_of(file) and processes.alive(tx):
                raise Conflict(
                    f"The running Sayso has another `email`, `slack` or role for {name}. If you "
                    "have just changed it, try again in a few seconds. Otherwise give this command "
                    "the same config and environment variables."
                )
            _revoke(tx, known, {name})
            if name in (before := known.last_of(file)):
                before[name] = list(holder)
            _store(tx, known.but(absent=[each for each in known.absent if each != name]))

    @writes
    def revoke(self, tx: Tx, names: Collection[str]) -> None:
        _revoke(tx, _locked(tx), names)


def _with_credentials(tx: Tx) -> set[str]:
    names = sa.union(sa.select(tokens.c.name), sa.select(grants.c.giver))
    from_provider = tx.execute(sa.select(members.c.name)).scalars().all()
    return set(tx.execute(names).scalars()) - set(from_provider)


def _locked(tx: Tx) -> _Known:
    body = locks.lock(tx, _ROW).body
    return _Known.model_validate(body) if body else _Known()


def _store(tx: Tx, known: _Known) -> None:
    locks.advance(tx, _ROW, known.model_dump())


def _revoke(tx: Tx, known: _Known, names: Collection[str]) -> None:
    if names:
        # Do not record a departure twice. If a name is in no config file and has left before,
        # another process has already recorded this departure.
        holders = {
            name: holder[1:] for file in known.files.values() for name, holder in file.items()
        }
        noted = leavers.last_left(tx).keys() - holders.keys()
        leavers.note_left(tx, {name: holders.get(name, ()) for name in names if name not in noted})
        revoke_all(tx, names)
        people.dismiss(tx, names)
