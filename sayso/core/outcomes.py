"""How a request stands, and what came of a decision, in the words that every surface uses.

The text is plain and may quote a person or an agent. Each surface escapes it and lays it out.
"""

from dataclasses import dataclass
from typing import Literal

from sayso.core.decisions import Decision
from sayso.core.errors import SaysoError, Unavailable
from sayso.core.requests import RequestState, RuleState
from sayso.core.text import listed

PAST_TENSE = {"approve": "approved", "reject": "rejected", "reply": "replied", "pass": "passed"}


@dataclass(frozen=True)
class Statement:
    """One thing to tell a person: a few words, and then a sentence or two."""

    kind: Literal["accepted", "ended", "queued", "refused"]
    """An accepted rejection is `ended`, so that no "no" is ever drawn like a "yes"."""
    title: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.title}. {self.detail}".strip()


def of_request(request: RequestState) -> Statement:
    """Say how a settled request ended, as in "Approved by ben and cy"."""
    if request.status == "expired":
        return Statement("ended", "Expired", "nobody answered in time")
    approved = request.status == "approved"
    by = approvers(request) if approved else request.settled_by
    title = request.status.capitalize() + (f" by {by}" if by else "")
    if approved and any(vote.edited for vote in request.approvals):
        title += ", after an edit"
    if request.stop_run and request.run_id:
        title += ", which stopped the run"
    kind: Literal["accepted", "ended"] = "accepted" if approved or request.answer else "ended"
    return Statement(kind, title, request.answer or request.reason or "")


def status_line(request: RequestState) -> str:
    """Say how any request stands, as in "Rejected by ana: too much"."""
    if request.pending:
        names = approvers(request)
        return f"Pending, with approval so far from {names}" if names else "Pending"
    ended = of_request(request)
    return f"{ended.title}: {ended.detail}" if ended.detail else ended.title


def of_decision(request: RequestState, vote: Decision | None, it: str = "It") -> Statement:
    """Say what came of a decision that the workflow accepted. `it` is what to call the request.

    `vote` is its record in the request. A second approval by the same person leaves none.
    """
    if vote and vote.revision != request.revision:
        detail = f"That cleared your vote, and the request is now {request.outcome}."
        return Statement("refused", "This request changed after you approved it", detail)
    if request.pending:
        # An edit can move a call under a rule in which its editor has no vote.
        voteless = vote and not vote.rules
        title = "Edited, but you have no vote on the new call" if voteless else "Vote counted"
        return Statement("accepted", title, f"{it} still needs {still_needs(request)}.")
    ended = of_request(request)
    if request.status == "approved":
        return Statement("accepted", ended.title, "The call may go ahead.")
    if not vote or vote.action == "approve":
        return Statement("refused", "It was not approved", f"It ended as {request.outcome}.")
    return Statement(ended.kind, ended.title, "" if request.stop_run else "The agent is told.")


def queued(*, has_worker: bool = True) -> Statement:
    """Say that Temporal has stored a decision, and that no worker has judged it."""
    cause = "No worker has confirmed it" if has_worker else "No worker is running"
    later = "A worker will judge it by the time at which you sent it."
    detail = f"{cause}. Your decision is stored, but does not count yet. {later}"
    return Statement("queued", "Queued, not decided", detail)


def of_refusal(error: SaysoError, voter: str | None = None, *, signed_in: bool = True) -> Statement:
    """Say why a decision changed nothing, or may not have arrived."""
    if isinstance(error, Unavailable):
        # The error names servers, which are no business of whoever holds a link.
        cause = str(error).rstrip(".") if signed_in else "Part of Sayso is unreachable"
        return Statement("refused", "Not confirmed", f"{cause}. It is safe to try again.")
    if error.code == "stale":
        detail = f"It is at revision {error.extra['revision']}, and only that one can be decided."
        return Statement("refused", "This request changed. Look again", detail)
    if error.code != "settled":
        return Statement("refused", "Nothing changed", str(error))
    if voter and error.extra["settled_by"] == voter:
        return Statement("refused", "You had already decided this", str(error))
    title = "Someone else decided first" if voter and error.extra["settled_by"] else "Too late"
    return Statement("refused", title, f"{error} Nothing changed.")


def approvers(request: RequestState) -> str:
    return listed(request.approved_by, "and")


def still_needs(request: RequestState) -> str:
    """Say what a pending request waits for, as in "1 more from finance (rule large)"."""
    return ", and ".join(f"{rule_needs(rule)} (rule {rule.name})" for rule in request.unmet)


def rule_needs(rule: RuleState) -> str:
    if rule.held:
        return f"the verdict of {rule.decider}"
    who = " or ".join(rule.approvers or ["any person"])
    return f"{rule.quorum - len(rule.votes)}{' more' if rule.votes else ''} from {who}"
