"""Temporal's payloads: plain JSON, in which users' numbers keep all their digits."""

from collections.abc import Sequence
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.contrib.pydantic import PydanticPayloadConverter
from temporalio.converter import CompositePayloadConverter, DataConverter

from sayso.core.base import KeepsDigits
from sayso.core.json.exact import holds_number, write_json

_ENCODINGS = tuple(PydanticPayloadConverter().converters.values())


class _Converter(CompositePayloadConverter):
    """Pydantic's converter, but keeping every digit of a number.

    Temporal makes a new instance for each workflow. All instances share `_ENCODINGS`, so that
    Pydantic's validators are built only once.
    """

    def __init__(self) -> None:
        super().__init__(*_ENCODINGS)

    def to_payloads(self, values: Sequence[Any]) -> list[Payload]:
        payloads = super().to_payloads(values)
        for value, payload in zip(values, payloads, strict=True):
            if isinstance(value, KeepsDigits):
                payload.data = value.model_dump_json().encode()
            elif isinstance(value, dict) and holds_number(value):
                payload.data = write_json(value).encode()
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
