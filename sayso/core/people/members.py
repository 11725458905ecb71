"""People who come from the identity provider."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sayso.core.base import Record
from sayso.core.people.principals import Principal

# Sayso is not told when a provider closes an account, so a sign-in is trusted only for this long.
SIGN_IN_SECONDS = 12 * 3600


def folded(email: str) -> str:
    """Lower-case only the ASCII letters. `str.lower` would turn the Kelvin sign into a "k"."""
    return email.encode(errors="replace").lower().decode()


def holder_of(principal: Principal) -> list[str]:
    """Return what identifies the holder of a name: their role, e-mail address and Slack id."""
    return [principal.role, *(folded(each) for each in (principal.email, principal.slack) if each)]


def is_same_holder(before: Sequence[str], after: Sequence[str]) -> bool:
    """Tell whether two values of `holder_of` could be the same person or service."""
    old, new = set(before[1:]), set(after[1:])
    return before[0] == after[0] and bool(not old or not new or old & new)


@dataclass(frozen=True)
class Account:
    """What the identity provider says about someone as they sign in."""

    issuer: str
    subject: str
    email: str
    groups: tuple[str, ...] = ()
    """The groups, as the provider names them."""
    fault: str | None = None
    """Why its groups could not be read."""


class Member(Record):
    """An account from the identity provider, as of its last sign-in."""

    issuer: str
    subject: str
    name: str
    email: str
    groups: tuple[str, ...] = ()
    """The groups, under the provider's names.

    They are mapped to Sayso's groups at each use, so that a change to `oidc.groups` applies at
    once.
    """
    listed: bool
    """Whether `name` comes from an entry under `people`. If so, removing that entry frees the name.
    """
    former_names: tuple[str, ...] = ()
    renewed_at: datetime
