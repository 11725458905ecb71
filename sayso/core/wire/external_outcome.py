"""The result of an external request's workflow. Users' workflows hold it: rename no field."""

from typing import Any, Literal

from pydantic import Field

from sayso.core.base import JsonObject, KeepsDigits, Record

RefusedStatus = Literal["rejected", "denied", "expired", "cancelled", "spent"]


class Outcome(KeepsDigits, Record):
    """How a request from a Temporal workflow ended. True only if approved or answered."""

    request_id: str
    status: Literal["approved", "answered"] | RefusedStatus
    message: str = ""
    """Why not, in words that suit a model."""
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
