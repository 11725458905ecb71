"""Choosing the name under which an account from the identity provider signs in."""

import re
from collections.abc import Sequence
from datetime import datetime

from sayso.core.errors import Forbidden
from sayso.core.people.members import Account, Member, folded
from sayso.core.people.roster import Roster
from sayso.core.wording.text import union, visible


def admit(account: Account, known: Sequence[Member], config: Roster, now: datetime) -> Member:
    """Choose the name that an account signs in under, or raise `Forbidden`.

    `known` lists the issuer's accounts that have signed in before. `config` is the roster from the
    config alone. An account is identified by its OIDC subject, since an address can be changed or
    given to someone else.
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
