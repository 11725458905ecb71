"""Filtering a run for its end user, and its timeline for someone who reviews only a part of it.

A reviewer who may see a request also sees the events of its call. For any other request, the
reviewer sees only the line "Another team was asked".
"""

import re
from typing import cast

from sayso.core.requests.state import RequestState
from sayso.core.runs.run import Event, Run
from sayso.core.runs.timeline import withheld
from sayso.core.wording.text import Text

_STOPPED = re.compile(r"(stopped because request \S+ was \w+).*", re.DOTALL)
# A call with no request has these events only if policy allowed it.
_OF_ALLOWED = ("call.started", "call.succeeded", "call.failed", "call.doubted", "call.unknown")
_FOR_END_USERS = (
    *("id", "agent", "status", "input", "output", "result", "created_at", "ended_at", "erased_at"),
    *("continues", "end_user", "conversation_id", "first_id", "message_id", "files"),
)
_NOT_RUN = {
    "call.denied": "was denied by policy",
    "call.invalid": "had invalid arguments",
    "call.skipped": "was skipped",
}


def stopped_by(request: RequestState) -> str:
    """Say why a request stopped its run. `_STOPPED` must keep matching this wording."""
    return f"stopped because request {request.id} was {request.outcome}"


def with_parent(run_id: str) -> str:
    """Word the reason for cancelling a sub-agent's run along with its parent.

    The parent's own reason is left out, because the sub-agent's reviewers may not be allowed to
    read it.
    """
    return f"cancelled with the run {run_id}, which it worked for"


def without_notes(text: Text) -> Text:
    """Remove the reviewer's name and reason from any text that quotes `stopped_by`."""
    return cast(Text, _STOPPED.sub(r"\1", text))


def for_end_user(run: Run) -> Run:
    """Return a run without its context, its cost, staff's names, or the cause of any failure."""
    return Run(**{name: getattr(run, name) for name in _FOR_END_USERS})


def for_reviewer(event: Event, sees_its_request: bool | None) -> Event | None:
    """Return the event as a reviewer may see it: unchanged, a placeholder, or None to omit it.

    `sees_its_request` is None if neither the event nor its call has a request.
    """
    if sees_its_request is False:
        asked = event.kind == "request.opened"
        return withheld("request.withheld", "Another team was asked", event) if asked else None
    if sees_its_request is None and event.kind.startswith("call."):
        # Withhold a denied or invalid call's details: it may have been another team's to review.
        if event.kind in _NOT_RUN:
            summary = f"A call of {event.data.get('tool')} {_NOT_RUN[event.kind]}"
            return withheld(event.kind, summary, event)
        if event.kind not in _OF_ALLOWED and event.data.get("effect") != "allow":
            return None
    if not event.kind.endswith((".cancelled", ".refused")):
        return event
    data = {k: without_notes(v) if isinstance(v, str) else v for k, v in event.data.items()}
    return event.but(summary=without_notes(event.summary), data=data)
