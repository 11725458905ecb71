"""What to tell a person who has decided: the API's answer, in words."""

from sayso.api.deciding import Decided
from sayso.channels.wording import standing
from sayso.core.decisions import Action
from sayso.core.errors import SaysoError, Unavailable

_NOUNS = {"approve": "approval", "reject": "rejection", "reply": "answer"}


def of_decision(decided: Decided, action: Action) -> tuple[str, str]:
    """A heading, and a sentence or two."""
    yours = f"Your {_NOUNS[action]}"
    if not decided.confirmed:
        later = "It is judged when a worker returns, by the time that it arrived."
        return "Queued", f"{yours} is stored, but does not count yet. {later}"
    if decided.request.pending:
        return "Vote counted", f"{yours} counts once. The request is still waiting for others."
    return decided.request.status.capitalize(), f"{standing(decided.request).rstrip('.')}."


def of_refusal(error: SaysoError) -> tuple[str, str]:
    if isinstance(error, Unavailable):
        # Its own text names servers, which are no business of whoever holds a link.
        return "Not confirmed", "Part of Sayso is unreachable. It is safe to try again."
    if error.extra.get("code") == "stale":
        now = f"It has changed since you saw it, and is at revision {error.extra['revision']}."
        return "Look again", f"This message is out of date, so it cannot decide the request. {now}"
    return "Nothing changed", str(error)
