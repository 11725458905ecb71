"""When a decided external request can still be claimed or joined, and when its call is closed."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from sayso.core.calls import outcomes
from sayso.core.calls.external import by_policy, outcome_of
from sayso.core.calls.outcomes import CallOutcome, CallStatus
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Terms, Verdict
from sayso.core.errors import Conflict
from sayso.core.limits import CLAIM_WINDOW_SECONDS, REPORT_WINDOW_SECONDS
from sayso.core.masking.masks import scrub
from sayso.core.requests.state import RequestState
from sayso.core.wire.external_outcome import RefusedStatus
from sayso.core.wording.durations import format_duration
from sayso.core.wording.text import as_text

UNCLAIMABLE: dict[str, RefusedStatus] = {
    "denied": "denied",
    "lapsed": "expired",
    "spent": "spent",
    "withdrawn": "cancelled",
}
"""Maps the code of a refused claim to the status that a user's waiting workflow gets."""
HANDED_TO_WORKFLOW = CallOutcome(
    status="handed_over",
    observation="The workflow that asked makes it, and has not reported how it went.",
)
HANDED_OVER = CallOutcome(
    status="handed_over", observation="Its agent makes it, and does not report how it went."
)

OVER_BUDGET = outcomes.skipped("it no longer fits its budget. Call it again, and people are asked.")
_REJECTION_LASTS = timedelta(minutes=5)
_SILENT = CallOutcome(
    status="unknown", observation="Outcome unknown: its caller did not report back."
)
_AGAIN = "Making it again needs a new request."
_WHEN_SPENT = {
    "open": "The call may have been made, or may still be running. Find out before asking again.",
    "succeeded": "The call succeeded, so do not make it again.",
    "failed": f"The call failed, but may have had its effect first. {_AGAIN}",
    "skipped": "The call was not made. Making it needs a new request.",
}


def claim_seconds(rules: Iterable[Terms]) -> float:
    """Return how long an outside caller has to claim an approval under these ask rules."""
    windows = (rule.claim_within or CLAIM_WINDOW_SECONDS for rule in rules)
    return min(windows, default=CLAIM_WINDOW_SECONDS)


def obstacle(
    state: RequestState, subject: Subject, verdict: Verdict, now: datetime | None
) -> CallOutcome | None:
    """Return the outcome that stops an approved call from being claimed, or None if nothing does.

    `verdict` is from the current policy. Pass `now=None` for an approval that never lapses.
    """
    if verdict.effect == "deny":
        return outcomes.denied(scrub(verdict.reason, subject.secrets))
    if now and (lapsed := _lapsed(state, now, verdict.terms)):
        return lapsed
    return outcomes.POLICY_NOW_ASKS if verdict.effect == "ask" and by_policy(state) else None


def is_joinable(request: RequestState, now: datetime, *, unclaimed: bool) -> bool:
    """Tell whether a repeat of the same call joins this request, instead of opening a new one."""
    if request.settled_at is None:
        return unclaimed  # A pending request whose call is closed has been withdrawn.
    age = now - request.settled_at
    usable = request.status == "approved" and unclaimed and not _lapsed(request, now)
    refused = request.status == "rejected" and age <= _REJECTION_LASTS
    return (usable or refused) and not by_policy(request)


def abandoned(
    request: RequestState, claimed_at: datetime | None, now: datetime, *, by_workflow: bool
) -> CallOutcome | None:
    """Return the outcome with which to close an open call that its caller has abandoned.

    None means that the call should stay open.
    """
    if request.pending:  # A stricter rule has reopened it.
        return None
    if request.status != "approved":
        return outcome_of(request)
    if claimed_at:
        return _SILENT if (now - claimed_at).total_seconds() > REPORT_WINDOW_SECONDS else None
    return None if by_workflow else _lapsed(request, now)  # A workflow may claim at any time.


def spent(id: str, claimed_at: datetime, status: CallStatus, **result: Any) -> Conflict:
    """Make the refusal of a second claim. Pass `result` only if all of it was recorded."""
    since = _WHEN_SPENT.get(status, f"The call may have been made. {_AGAIN}")
    message = f"The approval of request {id} was spent at {claimed_at:%Y-%m-%d %H:%M:%S} UTC."
    return Conflict(f"{message} {since}", code="spent", **result)


def for_model(refusal: Conflict) -> str:
    """Word a refused claim for a model, with the recorded result if the refusal has one."""
    if "result" not in refusal.extra:
        return str(refusal)
    result = outcomes.succeeded(as_text(refusal.extra["result"])).observation
    return f"This call was already made, and was not made again. It returned: {result}"


def _lapsed(state: RequestState, now: datetime, today: Iterable[Terms] = ()) -> CallOutcome | None:
    """Return the outcome of an approval that was left too long. `today` can only shorten that."""
    assert state.settled_at
    seconds = claim_seconds([*state.rules, *today])
    if (now - state.settled_at).total_seconds() <= seconds:
        return None
    return outcomes.skipped(f"its approval was not claimed within {format_duration(seconds)}.")
