"""The audit chain: building its links, and comparing them with audit entries.

Each link has the digests of one audit entry, and a hash that covers the previous link's hash. The
column `part` holds the entry's name.
"""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from sayso.core.errors import Unreadable
from sayso.core.ids import digest, keyed
from sayso.ledger.audit.entries import BEGINNING, TAMPERED, AuditEntry, moment
from sayso.ledger.db.crypto_keys import SigningKey
from sayso.ledger.db.schema import chain

_HASHED = ("number", "about", "part", "facts", "content", "signer")
HEAD = "SELECT number, hash, signer FROM chain ORDER BY number DESC LIMIT 1"
_LINKS = sa.select(*chain.c["number", "about", "part", "facts", "content", "salt"]).where(
    chain.c.about.in_(sa.bindparam("abouts", expanding=True))
)

Links = Mapping[str, Sequence[Any]]
"""One record's links, oldest first, by the name of their audit entry."""


class Head(NamedTuple):
    """The newest link of the chain."""

    number: int
    hash: str
    signer: str | None


def head(connection: sa.Connection) -> Head | None:
    return Head(*row) if (row := connection.exec_driver_sql(HEAD).first()) else None


def beginning(connection: sa.Connection) -> Any:
    """Return the latest `BEGINNING` link, or None if the backfill has not finished."""
    query = sa.select(chain.c.number, chain.c.at).where(chain.c.about == BEGINNING.about)
    return max(connection.execute(query), default=None)


def prepare(entry: AuditEntry, digest_key: str) -> dict[str, Any]:
    """Make a link that has no number or hash yet.

    The content's digest is salted. Erasure drops the salt, so that nobody can test a guess at
    erased content.
    """
    salt = None if entry.content is None else secrets.token_hex(16)
    digests = {
        "facts": digest(entry.facts),
        "content": _content(entry, salt, digest_key),
        "salt": salt,
    }
    return {"about": entry.about, "part": entry.name, **digests}


def placed(
    links: list[dict[str, Any]], last: Head | None, now: datetime, key: SigningKey | None
) -> list[dict[str, Any]]:
    """Number, hash and sign prepared links. `last` must have been read under `lock_commits`."""
    require_signing(last, key)
    number, previous = (last.number, last.hash) if last else (0, "")
    for link in links:
        number += 1
        link |= {"number": number, "at": now, "signer": key and key.public.id}
        link["hash"] = previous = hash_of(link, previous)
        link["signature"] = key and key.sign("link", previous)
    return links


def require_signing(last: Head | None, key: SigningKey | None) -> None:
    """Refuse to add unsigned links to a signed audit chain.

    Verification can then treat every unsigned link after a signed one as a forgery.
    """
    if last and last.signer and key is None:
        raise Unreadable(
            f"The ledger's audit chain is signed with the key {last.signer}, and "
            "SAYSO_SIGNING_KEY is not set. Give this process that key. Nothing was changed.",
            code="key_missing",
        )


def hash_of(link: Mapping[str, Any], previous: str) -> str:
    return digest([previous, moment(link["at"]), *(link[name] for name in _HASHED)])


def links_of(connection: sa.Connection, abouts: Collection[str]) -> dict[str, Links]:
    found: dict[str, Any] = defaultdict(lambda: defaultdict(list))
    for row in sorted(connection.execute(_LINKS, {"abouts": list(abouts)}), key=lambda r: r.number):
        found[row.about][row.part].append(row)
    return {about: dict(found[about]) for about in abouts}


def matches(entry: AuditEntry, link: Any, digest_key: str, *, erased: bool = False) -> bool:
    same_content = erased or link.content == _content(entry, link.salt, digest_key)
    return bool(same_content and link.facts == digest(entry.facts))


def differences(
    entries: Sequence[AuditEntry], links: Links, digest_key: str, begun: int
) -> Iterator[str]:
    """Say how one record differs from its links. `begun` is the number of the `BEGINNING` link."""
    erased = any(entry.name == "erasure" for entry in entries)
    for entry in entries:
        if not (its := links.get(entry.name)):
            yield from () if entry.is_initial else [f"its {entry.name} is not in the chain"]
        elif not matches(entry, its[-1], digest_key, erased=erased):
            yield f"its {entry.name} was changed"
        elif len(its) > 1 and its[-1].number > begun and not entry.may_change:
            yield f"its {entry.name} was changed, and link {its[-1].number} was added to match"
    names = [entry.name for entry in entries]
    for name in (name for name in links if name not in names):
        yield "it had faults when it was erased" if name == TAMPERED else f"its {name} was removed"
    if len(set(names)) < len(names):
        yield "a part of it is there twice"


def _content(entry: AuditEntry, salt: str | None, digest_key: str) -> str | None:
    return None if entry.content is None else keyed(f"{digest_key}{salt}", digest(entry.content))
