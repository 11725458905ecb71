"""Past decisions about calls, from which `sayso policy suggest` learns rules."""

from dataclasses import dataclass

from sayso.core.base import JsonObject
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Call
from sayso.core.requests.state import RequestState


@dataclass(frozen=True)
class Precedent:
    call: Call
    """The call as it was first proposed, before any edit."""
    shown: JsonObject
    """The masked arguments. Only values that masking left unchanged may go into a rule."""
    approved: bool
    """Whether a person approved it unchanged. Otherwise it was rejected or edited."""


def precedent_of(state: RequestState, proposed: Subject) -> Precedent | None:
    """Make a precedent of a call that a person approved, or that was rejected or edited.

    Return None for any other call, such as a call that expired, or one for which any rule was met
    only by a grant, a decider or a channel.
    """
    refused = state.status == "rejected" or any(each.edited for each in state.decisions)
    voted = {name for vote in state.approvals if vote.role == "person" for name in vote.rules}
    by_people = bool(voted) and all(rule.name in voted for rule in state.rules)
    if proposed.call is None or not (refused or (state.status == "approved" and by_people)):
        return None
    return Precedent(proposed.call, proposed.shown.arguments or {}, not refused)
