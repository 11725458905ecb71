"""Sentences about a request's status and a decision's effect, shared by every interface.

The text is plain, and may quote a person or an agent. The inbox, the terminal and each channel must
escape it and lay it out.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from sayso.core.errors import Invalid, SaysoError, Unavailable
from sayso.core.people.end_users import plainly
from sayso.core.requests.decisions import Decision
from sayso.core.requests.grants import Grant, given
from sayso.core.requests.state import Reassigned, Request, RequestState, RuleState
from sayso.core.wording.text import listed

PAST_TENSE = {"approve": "approved", "reject": "rejected", "reply": "replied", "pass": "passed"}

Kind = Literal["accepted", "working", "failed", "ended", "queued", "refused"]

# For each status of a call: its `Kind`, its label in a list, and the words after "The call".
_NOT_RUN: tuple[Kind, str, str] = ("failed", "Not run", "did not go ahead")
_CALLS: dict[str, tuple[Kind, str, str]] = {
    "waiting": ("working", "Not started", "has not started yet"),
    "running": ("working", "Running", "is running"),
    "asking": ("working", "Asking", "waits for an answer to its own question"),
    "succeeded": ("accepted", "Done", "is done"),
    "handed_over": ("accepted", "Handed over", "was handed over"),
    "failed": ("failed", "Failed", "failed"),
    "unknown": ("failed", "Outcome unknown", "has an unknown outcome"),
    **dict.fromkeys(("denied", "rejected", "expired", "cancelled", "skipped"), _NOT_RUN),
}
CALL_LABELS = {status: label for status, (_, label, _) in _CALLS.items()}
# What pages call the fields of a decision. Some need no label, as their faults are whole sentences.
_LABELS = {
    **dict.fromkeys(("to", "from", "value", "answer"), ""),
    "comment": "Comment",
    "reason": "Reason",
    "note": "Private note",
    "grant.for": "How long",
    "grant.uses": "At most this many times",
    "grant.when": "Only when",
}


@dataclass(frozen=True)
class Statement:
    """One thing to tell a person: a short title, and then a sentence or two."""

    kind: Kind
    """How to style it. Only `accepted` may look like success.

    A rejection is `ended`. An approval is `working` until its call is done, and `failed` if the
    call fails or does not run.
    """
    title: str
    detail: str = ""
    quoted: str = ""
    """A person's or a tool's own words, which follow the detail."""

    def __str__(self) -> str:
        return " ".join(filter(None, [f"{self.title}.", self.detail, self.quoted]))


def of_request(request: Request, *, results: bool = True) -> Statement:
    """Say how a settled request ended, as in "Approved by ben and cy", and what its call did."""
    decided, call = _of_settled(request), of_call(request, results=results)
    if call is None:
        return decided
    if call.kind == "failed":
        return Statement("failed", f"{decided.title}, but {call.title.lower()}", "", call.quoted)
    return Statement(call.kind, decided.title, f"{call.title}. {call.detail}".strip(), call.quoted)


def of_call(request: Request, *, results: bool = True) -> Statement | None:
    """Say what has become of an approved call.

    A channel passes `results=False`, because not everyone who reads it may see a tool's result.
    """
    if request.status != "approved" or request.call_status not in _CALLS:
        return None
    if obstacle := of_obstacle(request):
        return obstacle
    kind, _, words = _CALLS[request.call_status]
    result = (request.call_result or "") if results or kind == "failed" else ""
    result = result.removeprefix("The tool failed: ").removeprefix("Outcome unknown: ")
    return Statement(kind, f"The call {words}", "", result)


def of_obstacle(request: Request) -> Statement | None:
    """Say that no live worker can run a request's call, and what a decision does meanwhile."""
    if not request.cannot_run:
        return None
    if not request.pending:
        detail = "It waits for a worker that can, at least until the request's deadline."
        return Statement("working", "No worker can run the call", detail, request.cannot_run)
    decision, no = (
        ("An answer", "Decline") if request.kind == "question" else ("An approval", "Reject")
    )
    detail = (
        f"{decision} is kept at least until the deadline, in case a deploy brings one that can. "
        f"{no} it to let the agent go on without it."
    )
    return Statement("failed", "No worker can run this call", detail, request.cannot_run)


def _of_settled(request: RequestState) -> Statement:
    if request.status == "expired":
        return Statement("ended", "Expired", "", "nobody answered in time")
    if request.status == "cancelled":
        title, _, reason = request.outcome.partition(": ")
        return Statement("ended", title[0].upper() + title[1:], "", reason)
    approved = request.status == "approved"
    by = approvers(request) if approved else request.credited(request.settled_by or "")
    title = request.status.capitalize() + (f" by {by}" if by else "")
    if approved and any(vote.edited for vote in request.approvals):
        title += ", after an edit"
    if request.stop_run and request.run_id:
        title += ", which stopped the run"
    kind: Kind = "accepted" if approved or request.status == "answered" else "ended"
    return Statement(kind, title, "", request.answer or request.reason or "")


def status_line(request: RequestState) -> str:
    """Give a request's status in one line, as in "Rejected by ana: too much".

    What became of an approved call is left out: `of_call` says that.
    """
    if request.pending:
        names = approvers(request)
        return f"Pending, with approval so far from {names}" if names else "Pending"
    ended = _of_settled(request)
    return f"{ended.title}: {ended.quoted}" if ended.quoted else ended.title


def of_decision(
    request: Request, vote: Decision | None, it: str = "It", *, results: bool = True
) -> Statement:
    """Say what came of a decision that was accepted. `it` is how the text refers to the request.

    `vote` is the decision as the request stores it, or None for a person's second approval.
    """
    if vote and vote.revision != request.revision:
        later = [each for each in request.revisions if each.revision > (vote.revision or 0)]
        cause = f"In revision {later[0].revision}, {later[0].headline}. " if later else ""
        now = "asks again" if request.pending else f"is now {request.outcome}"
        call = of_call(request, results=results)
        detail = f"{cause}That cleared your vote, and the request {now}."
        title = "This request changed after you approved it"
        return Statement("refused", title, detail, str(call or ""))
    if request.pending:
        needs = still_needs(request)
        if vote is None:
            detail = f"Your vote counts once. {it} still needs {needs}."
            return Statement("accepted", "You had already approved", detail)
        # An edit can move a call under a rule in which its editor has no vote.
        if not vote.rules:
            detail = f"Your approval was not counted. {it} now needs {needs}."
            return Statement("working", "Edited, but you have no vote on the new call", detail)
        grant = " Your grant starts only if it is approved." if vote.grant else ""
        return Statement("accepted", "Vote counted", f"{it} still needs {needs}.{grant}")
    ended = of_request(request, results=results)
    if request.status == "approved":
        detail = ended.detail
        if vote and vote.grant:
            theirs = next((each for each in given(request, request) if each.by == vote.by), None)
            detail = f"{of_grant(theirs)} {detail}".rstrip()
        return Statement(ended.kind, ended.title, detail, ended.quoted)
    if not vote or vote.action == "approve":
        return Statement("refused", "It was not approved", f"It ended as {request.outcome}.")
    return Statement(ended.kind, ended.title, "" if request.stop_run else "The agent is told.")


def of_grant(grant: Grant | None) -> str:
    """Describe the grant that an "always allow" gave, or say that it gave none."""
    if grant is None:
        return "No grant was given: none of this request's rules allows one."
    return f"Always allowed: {grant.bounds}."


def of_reassignment(moved: Reassigned) -> Statement:
    detail = f"{moved.to} now decides in place of {moved.holder}."
    return Statement("accepted", "Reassigned", detail)


def queued(*, has_worker: bool = True) -> Statement:
    """Say that an edit or a form is stored, and that no worker has checked it."""
    cause = "No worker has checked it" if has_worker else "No worker is running"
    later = "A worker will judge it by the time at which you sent it."
    detail = f"{cause}. Your decision is stored, but does not count yet. {later}"
    return Statement("queued", "Queued, not decided", detail)


def of_refusal(
    error: SaysoError,
    voter: str | None = None,
    *,
    signed_in: bool = True,
    labels: Mapping[str, str] = _LABELS,
) -> Statement:
    """Say why a decision changed nothing, or may not have arrived.

    `labels` gives the words by which people know the fields that the error's faults name.
    """
    if isinstance(error, Unavailable):
        # The error names internal servers. Someone who has only a decision link, and has not signed
        # in, must not learn those.
        cause = str(error).rstrip(".") if signed_in else "Part of Sayso is unreachable"
        return Statement("refused", "Not confirmed", f"{cause}. It is safe to try again.")
    if error.code == "stale":
        detail = f"It is at revision {error.extra['revision']}, and only that one can be decided."
        return Statement("refused", "This request changed. Look again", detail)
    if error.code != "settled":
        named = [replace(each, field=labels.get(each.field, each.field)) for each in error.faults]
        if named == list(error.faults):
            return Statement("refused", "Nothing changed", str(error))
        return Statement("refused", "Nothing changed", f"{str(Invalid.of(*named)).rstrip('.')}.")
    if voter and error.extra["settled_by"] == voter:
        return Statement("refused", "You had already decided this", str(error))
    title = "Someone else decided first" if voter and error.extra["settled_by"] else "Too late"
    return Statement("refused", title, f"{error} Nothing changed.")


def did(request: RequestState, vote: Decision) -> str:
    """Say what a voter did. An editor who has no vote on the new call has not approved it."""
    if vote.edited:
        return "edited and approved" if request.counts(vote) else "edited"
    return PAST_TENSE[vote.action]


def approvers(request: RequestState) -> str:
    return listed(map(request.credited, request.approved_by), "and")


def still_needs(request: RequestState) -> str:
    """Say what a pending request waits for, as in "1 more from finance (rule large)"."""
    return ", and ".join(f"{rule_needs(rule)} (rule {rule.name})" for rule in request.unmet)


def asked(rule: RuleState) -> list[str]:
    """List whom a rule asks, with the holders of seats that were reassigned."""
    kept = [name for name in rule.approvers or () if name not in rule.reassigned]
    unfilled = (pair for pair in rule.reassigned.items() if pair[0] not in rule.stood_for)
    handed = [f"{holder} (for {owner})" for owner, holder in unfilled]
    return [*map(plainly, kept), *handed] or list(rule.approvers or ())


def rule_needs(rule: RuleState) -> str:
    """Say what one unmet rule waits for, as in "1 more from finance"."""
    if rule.held:
        return f"the verdict of {rule.decider}"
    who = " or ".join(asked(rule) or ["any person"])
    return f"{rule.quorum - len(rule.votes)}{' more' if rule.votes else ''} from {who}"


def rule_briefly(rule: RuleState) -> str:
    """Say briefly whom a rule waits for, for a row in a list of requests.

    Examples are "for support" and "1 of 2 from finance".
    """
    who = listed(asked(rule) or ["anyone"])
    return f"{len(rule.votes)} of {rule.quorum} from {who}" if rule.quorum > 1 else f"for {who}"


def who_reads_a_reason(request: RequestState) -> str:
    """Warn that a rejection's reason, or an answer, is not private."""
    if request.end_user:
        return "The agent reads this, and may repeat it to the customer."
    return "The agent reads this, and may try another way."
