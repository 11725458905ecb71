"""Temporal's payloads: plain JSON, with the few that outgrow a history kept in the ledger.

A request's state grows with its rules' lists of people and with every comment, and a turn with its
calls. No limit on input keeps those under Temporal's own limits, so they go by reference.
"""

import json
from collections.abc import Sequence
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.contrib.pydantic import PydanticPayloadConverter
from temporalio.converter import (
    CompositePayloadConverter,
    DataConverter,
    PayloadCodec,
    SerializationContext,
    WithSerializationContext,
)

from sayso.core import executed, messages
from sayso.core.base import KeepsDigits
from sayso.core.errors import NotFound
from sayso.core.exact_json import holds_number, write_json
from sayso.core.requests import RequestState
from sayso.ledger import Ledger

REFERENCE = b"json/sayso-ledger"
_TOO_LARGE = "saysoTooLarge"
_ENCODINGS = tuple(PydanticPayloadConverter().converters.values())
# The types that reach a history and can grow, with the bytes of each that it keeps. One workflow
# task must stay under 4 MB, and can write one of the first kind for each of a turn's 128 calls.
_ONE_FOR_EACH_CALL = (
    *(RequestState, messages.Opened, messages.Saved, messages.ExecuteInput, messages.EditInput),
    *(messages.EditAccepted, messages.Assessed, executed.CallEnded, executed.ToolAsked),
    *(executed.OutcomeUnknown, executed.AskAgain, messages.FormInput),
)
_ONE_AT_A_TIME = (messages.Turn, messages.RunInput, messages.ExternalInput)
_KEPT_BYTES: dict[type, int] = {
    **dict.fromkeys(_ONE_FOR_EACH_CALL, 12_000),
    **dict.fromkeys(_ONE_AT_A_TIME, 400_000),
}


class _Converter(CompositePayloadConverter):
    """Pydantic's. Each workflow makes one, and these share the validators that they build."""

    def __init__(self) -> None:
        super().__init__(*_ENCODINGS)

    def to_payloads(self, values: Sequence[Any]) -> list[Payload]:
        """Convert values, and mark the large ones for the codec, which cannot see their types."""
        payloads = super().to_payloads(values)
        for value, payload in zip(values, payloads, strict=True):
            if isinstance(value, KeepsDigits):
                payload.data = value.model_dump_json().encode()
            elif isinstance(value, dict) and holds_number(value):
                payload.data = write_json(value).encode()
            if type(value) in _KEPT_BYTES and len(payload.data) > _KEPT_BYTES[type(value)]:
                payload.metadata[_TOO_LARGE] = b"true"
        return payloads

    def from_payloads(
        self, payloads: Sequence[Payload], type_hints: list[type] | None = None
    ) -> list[Any]:
        values = super().from_payloads(payloads, type_hints)
        return [
            type(value).model_validate_json(payload.data)
            if isinstance(value, KeepsDigits)
            else value
            for value, payload in zip(values, payloads, strict=True)
        ]


CONVERTER = DataConverter(payload_converter_class=_Converter)


class LedgerCodec(PayloadCodec, WithSerializationContext):
    """Moves marked payloads to the ledger, and back. All others pass through unchanged."""

    def __init__(self, ledger: Ledger, owner: str | None = None) -> None:
        self._ledger, self._values, self._owner = ledger, ledger.values, owner

    def with_context(self, context: SerializationContext) -> "LedgerCodec":
        return LedgerCodec(self._ledger, getattr(context, "workflow_id", None))

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await self._store(p) if _TOO_LARGE in p.metadata else p for p in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await self._load(p) if is_reference(p) else p for p in payloads]

    async def _store(self, payload: Payload) -> Payload:
        assert self._owner, "Only a workflow's or an activity's payload can be too large."
        ref = await self._values.put(payload.data.decode(), self._owner)
        return Payload(metadata={"encoding": REFERENCE}, data=json.dumps(ref).encode())

    async def _load(self, payload: Payload) -> Payload:
        text = await self._values.get(json.loads(payload.data))
        if not isinstance(text, str):  # A subject has real secrets, and is never a payload.
            raise NotFound("The ledger has no such payload.")
        return Payload(metadata={"encoding": b"json/plain"}, data=text.encode())


def is_reference(payload: Payload) -> bool:
    return payload.metadata.get("encoding") == REFERENCE
