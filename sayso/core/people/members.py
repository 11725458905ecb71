"""People who come from the identity provider."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sayso.core.base import Record
from sayso.core.people.principals import Principal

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
