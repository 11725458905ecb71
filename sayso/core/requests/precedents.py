"""A past decision about a call, as something to learn a rule from."""

from dataclasses import dataclass

from sayso.core.base import JsonObject
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Call
from sayso.core.requests.state import RequestState


@dataclass(frozen=True)
class Precedent:
    call: Call
    """As it was first proposed."""
    shown: JsonObject
    """Its arguments, masked. Only values that are the same here may go into a rule."""
    approved: bool
    """Whether a person approved it unchanged. Otherwise it was rejected or edited."""


def precedent_of(state: RequestState, proposed: Subject) -> Precedent | None:
    """Make a precedent of a call that people approved, rejected or edited.

    Return None for any other, such as one that expired or that a grant met.
    """
    refused = state.status == "rejected" or any(each.edited for each in state.decisions)
    by_people = any(vote.role == "person" for vote in state.approvals)
    if proposed.call is None or not (refused or (state.status == "approved" and by_people)):
        return None
    return Precedent(proposed.call, proposed.shown.arguments or {}, not refused)
