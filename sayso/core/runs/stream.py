"""The events of a run's stream, and the pieces that a reply is streamed in."""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from sayso.core.base import KeepsDigits, Record
from sayso.core.masking.masks import Masked
from sayso.core.requests.state import CallProgress, Request
from sayso.core.runs.run import Run


class Piece(NamedTuple):
    """Some words of a draft, which is one attempt at one turn's reply."""

    draft: str
    step: int
    offset: int
    """How many characters of the draft came before."""
    text: Masked

    def joined(self, later: "Piece") -> "Piece":
        """Add the words of a later piece, if it is the next of the same draft."""
        is_next = (later.draft, later.offset) == (self.draft, self.offset + len(self.text))
        return self._replace(text=Masked(self.text + later.text)) if is_next else self


def words_after(text: Masked, length: int) -> Masked:
    return Masked(text[length:])


class TextEvent(Record):
    """More of the agent's words in the turn `step`."""

    event: Literal["text"] = "text"
    step: int
    text: Masked


class ResetEvent(Record):
    """The words of the turn `step` so far are void, as when the turn is retried."""

    event: Literal["reset"] = "reset"
    step: int


class CallEvent(Record):
    """A call has been made, has started or has ended."""

    event: Literal["call"] = "call"
    id: str
    tool: str | None
    status: CallProgress


class RequestEvent(KeepsDigits, Record):
    """A request has opened or changed. `request` is None for a reader who may not see it."""

    event: Literal["request"] = "request"
    id: str
    pending: bool
    request: Request | None


class EndEvent(KeepsDigits, Record):
    event: Literal["end"] = "end"
    run: Run


StreamEvent = Annotated[
    TextEvent | ResetEvent | CallEvent | RequestEvent | EndEvent, Field(discriminator="event")
]
