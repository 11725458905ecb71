"""Checkpoints: the audit chain's newest hash at some moment, to be kept outside the ledger."""

from collections.abc import Sequence
from pathlib import Path

import sqlalchemy as sa
from pydantic import AwareDatetime, Field, ValidationError

from sayso.core.base import Record
from sayso.core.errors import Conflict, Invalid
from sayso.ledger.audit import chain
from sayso.ledger.audit.entries import moment, when
from sayso.ledger.audit.saved_files import lines_of
from sayso.ledger.db import schema
from sayso.ledger.db.crypto_keys import PublicKey
from sayso.ledger.db.database import Database


class Checkpoint(Record):
    ledger: str
    at: AwareDatetime
    links: int = Field(ge=1, lt=2**63)
    hash: str
    signature: str | None = None

    @property
    def message(self) -> str:
        return f"{self.ledger} {moment(self.at)} {self.links} {self.hash}"


def take(db: Database, ledger_id: str) -> Checkpoint:
    with db.reading() as tx:
        if not (head := chain.head(tx.connection)):
            raise Conflict("The ledger's chain has been removed. Run `sayso audit verify`.")
    point = Checkpoint(ledger=ledger_id, at=tx.now, links=head.number, hash=head.hash)
    key = db.signing_key
    return point.but(signature=key.sign("checkpoint", point.message)) if key else point


def read_checkpoints(file: Path) -> list[Checkpoint]:
    """Read a file that has one checkpoint on each line."""
    found = []
    for number, line in enumerate(lines_of(file, "checkpoint"), 1):
        try:
            found += [Checkpoint.model_validate_json(line)] if line.strip() else []
        except ValidationError:
            raise Invalid(
                f"Line {number} of {file} is not a whole checkpoint. "
                "`sayso audit checkpoint` prints one, on one line."
            ) from None
    if not found:
        raise Invalid(f"{file} is empty. `sayso audit checkpoint` prints a checkpoint.")
    return found


def check(
    db: Database, ledger_id: str, point: Checkpoint, trusted: Sequence[PublicKey]
) -> str | None:
    """Return why the chain does not match this checkpoint, or None if it matches."""
    name = f"checkpoint of {when(point.at)}"
    signed = (key.made(point.signature, "checkpoint", point.message) for key in trusted)
    if point.signature and trusted and not any(signed):
        return f"{name}: it was changed, or signed with a key that was not given."
    if point.ledger != ledger_id:
        return f"{name}: it is of another ledger."
    with db.reading() as tx:
        link = tx.first(sa.select(schema.chain.c.hash).filter_by(number=point.links))
        begun = chain.beginning(tx.connection)
    if link is None:
        return f"{name}: the chain had {point.links:,} links then, and has been cut short."
    if link.hash != point.hash:
        return f"{name}: the chain has been rewritten since."
    if begun and begun.number > point.links:
        return f"{name}: the record was accepted as it stood at {when(begun.at)}, which is later."
    return None
