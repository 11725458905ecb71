"""What Sayso and a user's workflow tell each other. Histories hold these, so rename no field."""

from typing import Any, Literal

from pydantic import Field

from sayso.core.base import JsonObject, KeepsDigits, Record
from sayso.core.wire.names import DEFAULT_TASK_QUEUE

RefusedStatus = Literal["rejected", "denied", "expired", "cancelled", "spent"]


class Outcome(KeepsDigits, Record):
    """How a request from a Temporal workflow ended. It is truthy only if approved or answered."""

    request_id: str
    status: Literal["approved", "answered"] | RefusedStatus
    message: str = ""
    """Why the request was refused, worded for a model."""
    arguments: JsonObject = Field(default_factory=dict, repr=False)
    """If approved: real and unmasked, with any edits. Make the call with these."""
    edited: bool = False
    approved_by: tuple[str, ...] = ()
    idempotency_key: str = ""
    answer: str | None = None
    value: Any = None
    """For a form, the answer as an object. For several choices, as a list."""
    has_result: bool = False
    """If spent: whether this workflow made the call before a reset, and reported all its result."""
    result: Any = Field(None, repr=False)
    """That result, as JSON."""
    _task_queue: str = DEFAULT_TASK_QUEUE
    """Where the request went, so that its report goes there too."""

    def __bool__(self) -> bool:
        return self.status in ("approved", "answered")


class ReportInput(KeepsDigits, Record):
    """Starts the workflow that records the outcome of a call that a user's workflow made."""

    request_id: str
    report: JsonObject
    """A `Report`, which has yet to be validated."""


class ReportStep(ReportInput):
    """A report, with the workflow that Temporal says has sent it."""

    workflow_id: str
    run_id: str
