"""End users: the customers of a service, who are in no config. The service vouches for them."""

import re
from typing import Annotated

from pydantic import StringConstraints

from sayso.core.errors import Fault, Forbidden, Invalid
from sayso.core.people.principals import Principal

END_USER = "end_user"
"""The approver that stands for the end user of a request's own run."""
END_USER_HEADER = "Sayso-End-User"
_PREFIX = f"{END_USER}:"
# An id must survive an HTTP header unchanged, or one customer would have two identities.
_ID = r"^[!-~]{1,200}$"
EndUserId = Annotated[str, StringConstraints(pattern=_ID)]


def name_of(end_user: str) -> str:
    """Return the name under which an end user's decisions and messages are recorded."""
    return f"{_PREFIX}{end_user}"


def is_reserved(name: str) -> bool:
    return name == END_USER or name.startswith(_PREFIX)


def check_id(end_user: str, field: str = "end_user") -> None:
    if not (isinstance(end_user, str) and re.fullmatch(_ID, end_user)):
        fault = "an end user's id is 1 to 200 visible ASCII characters, with no space"
        raise Invalid.of(Fault("pattern", field, fault))


def acting_for(caller: Principal, end_user: str | None, field: str = "end_user") -> Principal:
    """Return the end user whom a service vouches for, or the caller if there is none."""
    if end_user is None or end_user == caller.end_user:
        return caller
    if caller.end_user:
        raise Forbidden(f"{field}: it differs from the header {END_USER_HEADER}.")
    if not caller.end_users:
        raise Forbidden(
            f"{field}: only a service with `end_users: true` in the config may act for an end "
            f"user, and {caller.name} is not one."
        )
    check_id(end_user, field)
    return Principal(
        name=name_of(end_user),
        role="end_user",
        end_user=end_user,
        service=caller.name,
        agents=caller.agents,
        since=caller.since,
    )


def plainly(name: str) -> str:
    """Write an approver or a voter for people to read, as in "the end user" or "end user c42"."""
    if name.startswith(_PREFIX):
        return f"end user {name.removeprefix(_PREFIX)}"
    return "the end user" if name == END_USER else name
