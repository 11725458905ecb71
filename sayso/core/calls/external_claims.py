"""When a decided external request can still be claimed or joined, and when its call is closed."""

from datetime import datetime, timedelta

from sayso.core.calls import outcomes
from sayso.core.calls.external import by_policy, outcome_of
from sayso.core.calls.outcomes import CallOutcome
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Verdict
from sayso.core.limits import CLAIM_WINDOW_SECONDS
from sayso.core.masking.masks import scrub
from sayso.core.requests.state import Request, RequestState
from sayso.core.wire.external_outcome import RefusedStatus
from sayso.core.wording.durations import format_duration

WINDOW = timedelta(seconds=CLAIM_WINDOW_SECONDS)
UNCLAIMABLE: dict[str, RefusedStatus] = {
    "denied": "denied",
    "lapsed": "expired",
    "spent": "spent",
    "withdrawn": "cancelled",
}
"""Maps the code of a refused claim to the status that a user's waiting workflow gets."""
HANDED_TO_WORKFLOW = CallOutcome(
    status="unknown",
    observation="Handed to the workflow that asked, whose own history has the outcome.",
)
HANDED_OVER = CallOutcome(
    status="handed_over", observation="Its agent makes it, and does not report how it went."
)

OVER_BUDGET = outcomes.skipped("it no longer fits its budget. Call it again, and people are asked.")
_REJECTION_LASTS = timedelta(minutes=5)
_LAPSED = outcomes.skipped(
    f"its approval was not claimed within {format_duration(CLAIM_WINDOW_SECONDS)}."
)
_SILENT = CallOutcome(
    status="unknown", observation="Outcome unknown: its caller did not report back."
)


def obstacle(
    state: RequestState, subject: Subject, verdict: Verdict, now: datetime | None
) -> CallOutcome | None:
    """Return the outcome that stops an approved call from being claimed, or None if nothing does.

    `verdict` is from the current policy. Pass `now=None` for an approval that never lapses.
    """
    assert state.settled_at
    if verdict.effect == "deny":
        return outcomes.denied(scrub(verdict.reason, subject.secrets))
    if now and now - state.settled_at > WINDOW:
        return _LAPSED
    return outcomes.POLICY_NOW_ASKS if verdict.effect == "ask" and by_policy(state) else None


def is_joinable(request: RequestState, now: datetime, *, unclaimed: bool) -> bool:
    """Tell whether a repeat of the same call joins this request, instead of opening a new one."""
    if request.settled_at is None:
        return unclaimed  # A pending request whose call is closed has been withdrawn.
    age = now - request.settled_at
    usable = request.status == "approved" and unclaimed and age <= WINDOW
    refused = request.status == "rejected" and age <= _REJECTION_LASTS
    return (usable or refused) and not by_policy(request)


def abandoned(request: Request, claimed_at: datetime | None, now: datetime) -> CallOutcome | None:
    """Return the outcome with which to close an external call that its caller has abandoned.

    Use this on a call that is still open a whole `WINDOW` after its request was settled. None means
    that the call should stay open.
    """
    if request.status != "approved":
        return outcome_of(request)
    if claimed_at:
        return _SILENT if claimed_at < now - WINDOW else None
    return _LAPSED if request.opened_by else None  # A user's workflow may claim at any time.
