"""A model's turn and its calls, as the ledger stores them. Never rename a field."""

from collections.abc import Sequence
from typing import Literal

from sayso.core.base import Record
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Terms
from sayso.core.masking.masks import Masked
from sayso.core.requests.state import Kind

_TIMEOUT_FACTOR, _TIMEOUT_MARGIN = 3, 600


class RequestSpec(Record):
    """What it takes to open a request. `subject` refers to the ledger's `Subject`."""

    kind: Kind
    subject: str
    terms: tuple[Terms, ...]
    choices: tuple[Masked, ...] | None = None
    multiple: bool = False
    has_form: bool = False


class PlannedCall(Record):
    """One call of a turn. `plan` is policy's verdict, or else `question` or `invalid`."""

    id: str
    summary: Masked
    plan: Literal["allow", "ask", "deny", "question", "invalid"]
    asking: RequestSpec | None = None
    """Set only for a question. An approval's terms are in its subject's verdict."""
    read_only: bool = False
    timeout: float = 0

    @property
    def is_gated(self) -> bool:
        """Whether later calls of the turn must wait for this call to succeed.

        An invalid call counts unless it is read-only, since a valid one might have needed approval.
        """
        return self.plan != "allow" and not (self.plan == "invalid" and self.read_only)

    @property
    def seconds(self) -> float:
        """The longest that its activity may take, with its retries and waits for the ledger."""
        return longest_execution(self.timeout)


class Turn(Record):
    """A model's turn with policy's verdict on each call."""

    calls: tuple[PlannedCall, ...] = ()
    final: bool = False
    said: Masked = Masked("")
    """The start of the model's text, or of its final answer."""


def longest_execution(timeout: float) -> float:
    return timeout * _TIMEOUT_FACTOR + _TIMEOUT_MARGIN


def request_spec(
    subject: Subject, *terms: Terms, choices: Sequence[str] | None = None, multiple: bool = False
) -> RequestSpec:
    masked = tuple(subject.scrub(choice) for choice in choices or ()) or None
    kind: Kind = "approval" if subject.shown.question is None else "question"
    return RequestSpec(
        kind=kind,
        subject=subject.ref,
        terms=terms,
        choices=masked,
        multiple=multiple,
        has_form=subject.shown.form is not None,
    )
