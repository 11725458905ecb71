"""Verifying the audit chain's links, and then every record against the chain, a batch at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from sayso.core.wording.text import counted, listed
from sayso.ledger.audit import chain, stored_records
from sayso.ledger.audit.checkpoints import Checkpoint
from sayso.ledger.audit.entries import FIRST_ENTRY_NAMES, AuditEntry, when
from sayso.ledger.audit.stored_records import Kind, each_or_why_not
from sayso.ledger.db import schema
from sayso.ledger.db.crypto_keys import PublicKey
from sayso.ledger.db.database import Database, Tx
from sayso.ledger.db.paging import batches

_AT_ONCE = 200
_LINKS = schema.chain.c
_WITHOUT_SALT = sa.select(*(column for column in _LINKS if column.name != "salt"))


def faults_in(tx: Tx, kind: Kind, ids: Sequence[Any]) -> dict[str, list[str]]:
    found = each_or_why_not(tx, kind.audit_entries, ids)
    return faults_of(tx, {f"{kind.noun} {id}": entries for id, entries in found})


def faults_of(tx: Tx, found: Mapping[str, Sequence[AuditEntry] | str]) -> dict[str, list[str]]:
    """Compare records with their audit links, and return each record's faults.

    `found` has each record's audit entries, or the reason why the record could not be read.
    """
    begun = chain.beginning(tx.connection)
    links = dict(each_or_why_not(tx, lambda tx, of: chain.links_of(tx.connection, of), list(found)))

    def differences(entries: Sequence[AuditEntry] | str, its: chain.Links | str) -> list[str]:
        if isinstance(entries, str):
            return [entries]
        if isinstance(its, str):
            return [its]
        if not its:
            return ["it is not in the chain"]
        return list(chain.differences(entries, its, tx.db.digest_key, begun.number if begun else 0))

    return {
        about: [f"{about}: {each}." for each in differences(entries, links[about])]
        for about, entries in found.items()
    }


@dataclass
class Verification:
    """A check of the whole ledger. Iterating over `faults()` does the work and fills the fields."""

    db: Database
    trusted: Sequence[PublicKey] = ()
    """The keys to check signatures with. If empty, no signature is checked."""
    counts: dict[str, int] = field(default_factory=dict)
    erased: int = 0
    head: Any = None
    """The last link that was checked."""
    begun_at: datetime | None = None
    was_backfilled: bool = False
    """Whether the ledger had records before the chain began."""
    first_signed: Any = None
    signers: set[str] = field(default_factory=set)

    def faults(self) -> Iterator[str]:
        with self.db.reading() as tx:
            if begun := chain.beginning(tx.connection):
                self.begun_at, self.was_backfilled = begun.at, begun.number > 1
        if not begun:
            yield "chain: its beginning was removed."
        yield from self._of_links()
        if self.trusted and not self.first_signed:
            yield "chain: no link is signed, though a key was given to check them with."
        for kind in stored_records.KINDS:
            yield from self._of_records(kind)

    def summary(self, checkpoint: Checkpoint | None) -> list[str]:
        """Say what was checked and what that proves, if there was no fault."""
        calls, runs, changes = (counted(self.counts[n], n) for n in ("call", "run", "change"))
        erased = f" ({self.erased:,} erased)" if self.erased else ""
        links = counted(self.head.number, "link")
        lines = [
            f"Intact: {calls}{erased}, {runs} and {changes}, in {links}.",
            f"The chain vouches from {when(self.begun_at)}."
            + " What is older entered it then, as it stood." * self.was_backfilled,
        ]
        if signed := self.first_signed:
            keys = listed(sorted(self.signers), "and")
            since = f"Signed with {keys} since {when(signed.at)}, from link {signed.number:,}."
            lines.append(
                since + " No signature was checked: give --public-key." * (not self.trusted)
            )
        unused = sorted({key.id for key in self.trusted} - self.signers)
        lines += (f"The key {id} was given, and has signed no link." for id in unused)
        if checkpoint:
            point = f"{when(checkpoint.at)}, at link {checkpoint.links:,}"
            lines.append(f"It holds the checkpoint of {point}.")
        elif self.trusted:
            lines.append("Only a checkpoint would show if its newest records had been cut off.")
        else:
            lines.append("Only a key or a checkpoint would show if it had been rewritten whole.")
        return lines

    def _of_links(self) -> Iterator[str]:
        keys = {key.id: key for key in self.trusted}
        try:
            for links in batches(self.db, _WITHOUT_SALT, [_LINKS.number], _AT_ONCE):
                for link in links:
                    yield from self._of_link(link, keys)
                    self.head = link
                yield from self._removed(
                    [link.about for link in links if link.part in FIRST_ENTRY_NAMES]
                )
        except (ValueError, TypeError) as error:
            yield f"chain: a link after {self.head.number if self.head else 0} is damaged: {error}."

    def _of_link(self, link: Any, keys: Mapping[str, PublicKey]) -> Iterator[str]:
        number, previous = (self.head.number + 1, self.head.hash) if self.head else (1, "")
        name = f"link {link.number} ({link.about}, {link.part})"
        self.erased += link.part == "erasure"
        if link.number != number:
            yield f"{name}: the links before it, from {number} on, were removed."
        elif link.hash != chain.hash_of(link._mapping, previous):
            yield f"{name}: it or the one before it was changed or moved."
        if link.signer is None:
            if self.first_signed:
                yield f"{name}: it is not signed, though earlier links are."
            return
        self.first_signed = self.first_signed or link
        is_new = link.signer not in self.signers
        self.signers.add(link.signer)
        if key := keys.get(link.signer):
            if not key.made(link.signature, "link", link.hash):
                yield f"{name}: its signature is false."
        elif keys and is_new:
            yield (
                f"{name}: it is signed with the unknown key {link.signer}. If that was yours, give "
                "its public key with --public-key."
            )

    def _removed(self, abouts: Sequence[str]) -> Iterator[str]:
        for kind in stored_records.KINDS:
            ids: list[Any] = [a.partition(" ")[2] for a in abouts if a.startswith(f"{kind.noun} ")]
            ids = list(map(int, ids)) if kind is stored_records.CHANGES else ids
            with self.db.reading() as tx:
                present = set(tx.execute(kind.ids.where(kind.id.in_(ids))).scalars())
            yield from (f"{kind.noun} {id}: it was removed." for id in ids if id not in present)

    def _of_records(self, kind: Kind) -> Iterator[str]:
        self.counts[kind.noun] = 0
        for rows in batches(self.db, kind.ids, [kind.id], _AT_ONCE):
            self.counts[kind.noun] += len(rows)
            with self.db.snapshot() as tx:
                faults = faults_in(tx, kind, [row[0] for row in rows])
            yield from (fault for each in faults.values() for fault in each)
