"""Who holds each name, so that whoever gets a name next inherits no token, link or grant.

Several config files may be used on one ledger, as by `sayso dev` and `sayso demo`. A name that
leaves a file is revoked at once. A name that another file merely lacks may still be in use, so it
is revoked only if it then appears in a file that did not have it.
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
"""The `holder_of` each name."""


class _Known(Record):
    files: dict[str, dict[str, list[str]]] = Field(default_factory=dict)
    """Each file's names as it was last used, the latest file last."""
    absent: list[str] = Field(default_factory=list)
    """Names that a file lacked, while they may have had credentials."""

    def last_of(self, file: str) -> dict[str, list[str]]:
        """Return a file's names. A new file is taken for the latest one, moved."""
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
        """Record all of a file's names. Revoke and return those that left it or changed hands."""
        known = _locked(tx)
        before = known.last_of(file)
        # On a ledger with no record yet, credentials show which names have been in use.
        latest = next(reversed(known.files.values())) if known.files else _with_credentials(tx)
        ended = known.with_new_holders(file, holders) | (
            known.files.get(file, {}).keys() - holders.keys()
        )
        _revoke(tx, known, ended)
        leavers.note_back(tx, {name: holder[1:] for name, holder in holders.items()})
        # An entry that has lost its addresses keeps them here, to be compared with its next ones.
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
        """Revoke what an earlier holder of a name has, before the present one gets a credential."""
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
        # A name that is in no file may have been noted already, by another process.
        holders = {
            name: holder[1:] for file in known.files.values() for name, holder in file.items()
        }
        noted = leavers.last_left(tx).keys() - holders.keys()
        leavers.note_left(tx, {name: holders.get(name, ()) for name in names if name not in noted})
        revoke_all(tx, names)
        people.dismiss(tx, names)
