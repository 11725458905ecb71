"""People who come from the identity provider, and the name that each account gets."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from sayso.core.base import Record
from sayso.core.errors import Forbidden
from sayso.core.people.principals import Principal
from sayso.core.wording.text import union, visible

if TYPE_CHECKING:
    from sayso.core.people.roster import Roster

# Sayso is not told when a provider closes an account, so what a sign-in shows is trusted briefly.
SIGN_IN_SECONDS = 12 * 3600


def folded(email: str) -> str:
    """Lower only ASCII letters: the Kelvin sign, for one, would become a "k"."""
    return email.encode(errors="replace").lower().decode()


def holder_of(principal: Principal) -> list[str]:
    """List what tells who holds a name: their role, and then their e-mail address and Slack id."""
    return [principal.role, *(folded(each) for each in (principal.email, principal.slack) if each)]


def is_same_holder(before: Sequence[str], after: Sequence[str]) -> bool:
    """Tell whether a name is still the same person's or service's, as far as anything shows."""
    old, new = set(before[1:]), set(after[1:])
    return before[0] == after[0] and bool(not old or not new or old & new)


@dataclass(frozen=True)
class Account:
    """What the provider has just said of someone."""

    issuer: str
    subject: str
    email: str
    groups: tuple[str, ...] = ()
    """In the provider's own names."""
    fault: str | None = None
    """Why its groups could not be read."""


class Member(Record):
    """An account of the provider's, as of its last sign-in."""

    issuer: str
    subject: str
    name: str
    email: str
    groups: tuple[str, ...] = ()
    """In the provider's own names, so that a change to `oidc.groups` applies at once."""
    listed: bool
    """Whether `name` is that of an entry under `people`. If so, it goes when the entry does."""
    former_names: tuple[str, ...] = ()
    renewed_at: datetime


def admit(account: Account, known: Sequence[Member], config: "Roster", now: datetime) -> Member:
    """Name an account, or raise `Forbidden`. `known` is the issuer's, and `config` has no members.

    An account is known by its subject, since an address can be changed or given to someone else.
    """
    email = folded(account.email)
    if not (
        re.fullmatch(r"[^\s@,;<>\"]+@[^\s@,;<>\"]+", email)
        and visible(email) == email
        and len(email) <= 200
    ):
        raise Forbidden("The provider gave an e-mail address that cannot serve as a name.")
    before = next((each for each in known if each.subject == account.subject), None)
    entry = config.with_email(email)
    if before and before.email != email:
        kept = before.name if not before.listed or before.name in config.people else None
        if kept and (entry or before.listed) and not (entry and entry.name == kept):
            raise Forbidden(
                f"This account has signed in as {kept}, and now has the address {email}. An admin "
                f"must bring `people` up to date, or run: sayso people forget {kept}"
            )
    name = entry.name if entry else before.name if before and not before.listed else email
    for other in known:
        if other is not before and (other.email == email or other.name in (name, email)):
            raise Forbidden(
                f"Another account has signed in as {other.name}. If that one is gone, an admin "
                f"can run: sayso people forget {other.name}"
            )
    if not entry and config.has(name):
        raise Forbidden(f"The config has a {name!r} without this `email`. Ask an admin to add it.")
    earlier = (*before.former_names, before.name) if before else ()
    return Member(
        issuer=account.issuer,
        subject=account.subject,
        name=name,
        email=email,
        groups=account.groups,
        listed=entry is not None,
        former_names=union(each for each in earlier if each != name),
        renewed_at=now,
    )
