"""What an external request's workflow returns. Users' histories hold it, so rename no field."""

from typing import Any, Literal

from pydantic import Field

from sayso.core.base import JsonObject, KeepsDigits, Record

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

    def __bool__(self) -> bool:
        return self.status in ("approved", "answered")
