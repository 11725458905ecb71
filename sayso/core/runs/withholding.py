"""What a run shows to someone who was only asked about part of it.

Whoever sees a request sees its call. Everyone else sees that another team was asked, and no more.
"""

import re
from typing import cast

from sayso.core.requests.state import RequestState
from sayso.core.runs.run import Event
from sayso.core.runs.timeline import withheld
from sayso.core.wording.text import Text

_STOPPED = re.compile(r"(stopped because request \S+ was \w+).*", re.DOTALL)
# A call can have these with no request only if policy allowed it.
_OF_ALLOWED = ("call.started", "call.succeeded", "call.failed", "call.doubted", "call.unknown")
_NOT_RUN = {
    "call.denied": "was denied by policy",
    "call.invalid": "had invalid arguments",
    "call.skipped": "was skipped",
}


def stopped_by(request: RequestState) -> str:
    """Say why a request stopped its run. `without_notes` knows these words."""
    return f"stopped because request {request.id} was {request.outcome}"


def with_parent(run_id: str) -> str:
    """Say why a sub-agent's run stops. Its reviewers need not be those of the run above."""
    return f"cancelled with the run {run_id}, which it worked for"


def without_notes(text: Text) -> Text:
    """Take the reviewer and their reason out of any quotation of `stopped_by`."""
    return cast(Text, _STOPPED.sub(r"\1", text))


def for_reviewer(event: Event, sees_its_request: bool | None) -> Event | None:
    """Return an event, a stand-in for it, or None if it is left out.

    `sees_its_request` is None if neither the event nor its call has a request.
    """
    if sees_its_request is False:
        asked = event.kind == "request.opened"
        return withheld("request.withheld", "Another team was asked", event) if asked else None
    if sees_its_request is None and event.kind.startswith("call."):
        # A call that was denied or invalid may be one that another team would have been asked.
        if event.kind in _NOT_RUN:
            summary = f"A call of {event.data.get('tool')} {_NOT_RUN[event.kind]}"
            return withheld(event.kind, summary, event)
        if event.kind not in _OF_ALLOWED and event.data.get("effect") != "allow":
            return None
    if not event.kind.endswith((".cancelled", ".refused")):
        return event
    data = {k: without_notes(v) if isinstance(v, str) else v for k, v in event.data.items()}
    return event.but(summary=without_notes(event.summary), data=data)
