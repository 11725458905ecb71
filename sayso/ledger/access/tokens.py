"""API tokens, and secret links such as sign-in links. Only a hash of each secret is stored."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from sayso.core.base import JsonObject, Record
from sayso.ledger.db.batching import batched
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.schema import links, tokens

TYPED_FORM = "form"
"""The purpose of a link that holds what someone typed in the inbox, until the next page."""
_AT_ONCE = 1000
_KEYS: sa.BindParameter[str] = sa.bindparam("keys", expanding=True)
_LIVE_TOKENS = sa.select(tokens).where(tokens.c.hash.in_(_KEYS), tokens.c.revoked_at.is_(None))
_TOKENS = sa.select(tokens).where(tokens.c.id.in_(_KEYS))
_FRESH = sa.or_(links.c.expires_at.is_(None), links.c.expires_at > sa.bindparam("now"))
_FRESH_LINKS = sa.select(links).where(links.c.hash.in_(_KEYS), _FRESH)


def _hash(secret: str) -> str:
    # The secrets are 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def revoke_all(tx: Tx, names: Collection[str]) -> None:
    """End every token, e-mailed link and sign-in of these people and services."""
    live = tokens.c.name.in_(names), tokens.c.revoked_at.is_(None)
    tx.execute(tokens.update().where(*live).values(revoked_at=tx.now))
    _end_links(tx, names)


def _end_links(tx: Tx, names: Collection[str]) -> Counter[str]:
    ended: Counter[str] = Counter()
    personal = sa.select(links).where(_FRESH, links.c.purpose.not_in(["callbacks", TYPED_FORM]))
    rows = tx.execute(personal, {"now": tx.now})
    for row in [r for r in rows if r.data.get("voter", r.data.get("name")) in names]:
        # Delete the link. Setting its expiry would leave it valid for a process with a slower
        # clock.
        tx.execute(links.delete().where(links.c.hash == row.hash))
        ended[row.purpose] += row.spent_at is None
    return +ended


class Token(Record):
    id: str
    name: str
    created_at: datetime
    revoked_at: datetime | None = None


class Tokens(Store):
    @writes
    def create(self, tx: Tx, name: str) -> str:
        """Create a token and return its secret, which cannot be read again."""
        secret = f"sayso_{secrets.token_urlsafe(32)}"
        id = f"tok_{secrets.token_hex(6)}"
        tx.execute(tokens.insert().values(id=id, name=name, hash=_hash(secret), created_at=tx.now))
        return secret

    async def find(self, secret: str) -> Token | None:
        """Return the unrevoked token with this secret."""
        return await self._live(_hash(secret))

    @batched
    def _live(self, tx: Tx, hashes: Collection[str]) -> dict[str, Token]:
        rows = tx.execute(_LIVE_TOKENS, {"keys": hashes})
        return {row.hash: Token.model_validate(row._mapping) for row in rows}

    @batched
    def get(self, tx: Tx, ids: Collection[str]) -> dict[str, Token]:
        rows = tx.execute(_TOKENS, {"keys": ids})
        return {row.id: Token.model_validate(row._mapping) for row in rows}

    @writes
    def revoke(self, tx: Tx, which: str) -> int:
        """Revoke tokens by id, by secret or by their holder's name. Returns how many were live."""
        chosen = sa.or_(tokens.c.id == which, tokens.c.name == which, tokens.c.hash == _hash(which))
        update = tokens.update().where(chosen, tokens.c.revoked_at.is_(None))
        return tx.execute(update.values(revoked_at=tx.now)).rowcount

    @reads
    def list(self, tx: Tx) -> list[Token]:
        rows = tx.execute(sa.select(tokens).order_by(tokens.c.created_at))
        return [Token.model_validate(row._mapping) for row in rows]


@dataclass(frozen=True)
class Link:
    data: JsonObject
    spent: bool


class Links(Store):
    """Secrets good for one purpose: a callback, an e-mailed link, a sign-in or its cookie."""

    @writes
    def create(self, tx: Tx, purpose: str, data: JsonObject, lasts: float) -> str:
        """Create a link that lasts so many seconds, and return its secret."""
        secret = secrets.token_urlsafe(32)
        expires_at = tx.now + timedelta(seconds=lasts)
        tx.insert_new(links, hash=_hash(secret), purpose=purpose, data=data, expires_at=expires_at)
        return secret

    async def find(self, purpose: str, secret: str) -> Link | None:
        """Return the link, or None if it is unknown or has expired."""
        row = await self._fresh(_hash(secret))
        return Link(row.data, row.spent_at is not None) if row and row.purpose == purpose else None

    @batched
    def _fresh(self, tx: Tx, hashes: Collection[str]) -> dict[str, Any]:
        return {row.hash: row for row in tx.execute(_FRESH_LINKS, {"keys": hashes, "now": tx.now})}

    @writes
    def revoke(self, tx: Tx, name: str) -> Counter[str]:
        """End one person's e-mailed links and sign-ins. Returns how many were live, by purpose."""
        return _end_links(tx, {name})

    @writes
    def drop_expired(self, tx: Tx) -> bool:
        """Delete some links that have expired. Return True if there may be more."""
        expired = sa.select(links.c.hash).where(links.c.expires_at <= tx.now).limit(_AT_ONCE)
        return tx.execute(links.delete().where(links.c.hash.in_(expired))).rowcount == _AT_ONCE

    @writes
    def spend(self, tx: Tx, purpose: str, secret: str, data: JsonObject | None = None) -> bool:
        """Use up a link, and replace its `data` if that is given. Exactly one caller gets True."""
        chosen = links.c.hash == _hash(secret), links.c.purpose == purpose
        update = links.update().where(*chosen, _FRESH, links.c.spent_at.is_(None))
        update = update if data is None else update.values(data=data)
        return tx.execute(update.values(spent_at=tx.now), {"now": tx.now}).rowcount == 1
