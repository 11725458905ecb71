"""A conversation as a chat shows it to its end user, in parts that any chat protocol can carry."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal

from sayso.core.requests.readers import awaits_end_user
from sayso.core.requests.state import Request
from sayso.core.runs.stream import RequestEvent, ResetEvent, TextEvent
from sayso.core.runs.transcript import Message

Status = Literal["running", "waiting", "completed", "failed", "cancelled"]
FAILED = "The agent could not answer. Send another message to try again."


@dataclass(frozen=True)
class Words:
    """More of the text that has this id."""

    id: str
    text: str


@dataclass(frozen=True)
class Void:
    """The text that has this id is taken back."""

    id: str


@dataclass(frozen=True)
class Approval:
    """A call that the end user is or was asked about, at one revision of its request."""

    request: Request
    revision: int

    @property
    def id(self) -> str:
        """Names both, so that a yes can never count for arguments that were edited afterwards."""
        return f"{self.request.id}.{self.revision}"

    @property
    def status(self) -> str:
        """`waiting` for other approvers, `running`, `changed` by an edit, or how the call ended."""
        if self.revision != self.request.revision:
            return "changed"
        if self.request.pending:
            return "waiting"
        return "running" if self.request.approved_call_is_open else str(self.request.call_status)

    @property
    def has_ended(self) -> bool:
        return self.status not in ("waiting", "running")


@dataclass(frozen=True)
class Pause:
    """The end of a reply, with what the conversation waits for."""

    status: Status
    after: int
    """The id of the last event that the reply covers."""
    asked: list[Request]
    """The requests that wait for the end user."""
    waits_for_staff: bool

    @property
    def approvals(self) -> list[Approval]:
        return [Approval(each, each.revision) for each in self.asked if each.kind == "approval"]


Part = Words | Void | Approval


@dataclass
class Exchange:
    """An end user's message, and all that the agent said until their next one."""

    message: Message
    parts: list[Part] = field(default_factory=list)


def reply_id(message_id: str) -> str:
    return f"re:{message_id}"


class Teller:
    """Turns the events of one run's stream into parts.

    An approval that still awaits the end user is left for the `Pause`. Chat clients answer only
    those at the very end of the last reply.
    """

    def __init__(self, run_id: str, shown: Collection[str] = ()) -> None:
        """`shown` has the ids of approvals that the reader shows already, and wants news of."""
        self._run_id = run_id
        self._requests: dict[str, RequestEvent] = {}
        self._shown: dict[str, str | None] = dict.fromkeys(shown)
        """The last status that was told of each approval that the reader shows."""

    def tell(self, event: object, *, is_past: bool = False) -> Iterator[Part]:
        """Yield an event's parts. One that `is_past` only updates what the reader shows."""
        if isinstance(event, TextEvent) and not is_past:
            yield Words(f"{self._run_id}.{event.step}", event.text)
        elif isinstance(event, ResetEvent) and not is_past:
            yield Void(f"{self._run_id}.{event.step}")
        elif isinstance(event, RequestEvent):
            is_new = not is_past and event.id not in self._requests
            was_open = event.id in self._requests and _awaits(self._requests[event.id])
            self._requests[event.id] = event
            if (request := event.request) and request.kind == "question":
                yield from [Words(request.id, question_in_words(request))] if is_new else []
            elif request and not awaits_end_user(request):
                approval = Approval(request, request.revision)
                yield from self.update(approval, is_new=is_new or was_open)

    def update(self, approval: Approval, *, is_new: bool = False) -> Iterator[Approval]:
        is_shown = is_new or approval.id in self._shown
        if is_shown and self._shown.get(approval.id) != approval.status:
            self._shown[approval.id] = approval.status
            yield approval

    @property
    def has_running_call(self) -> bool:
        """Whether a call that the end user approved is about to give its outcome."""
        requests = [event.request for event in self._requests.values() if event.request]
        at_work = (each for each in requests if each.call_status in ("waiting", "running"))
        return any(each.status == "approved" and not each.cannot_run for each in at_work)

    def pause(self, status: Status, after: int) -> Pause:
        pending = [event for event in self._requests.values() if event.pending]
        asked = [event.request for event in pending if event.request and _awaits(event)]
        return Pause(status, after, asked, len(pending) > len(asked))


def _awaits(event: RequestEvent) -> bool:
    return bool(event.request and awaits_end_user(event.request))


def question_in_words(question: Request) -> str:
    choices = "".join(f"\n- {choice}" for choice in question.choices or ())
    return f"{question.question}\n{choices}" if choices else question.question or ""
