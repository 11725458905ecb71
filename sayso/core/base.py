"""Base models: `Record` for data that Sayso wrote, and `Input` for data that others wrote."""

from typing import Any, Self, TypeVar, overload

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_jsonable_python

from sayso.core.errors import Fault, Invalid
from sayso.core.json.exact import holds_number, read_json, with_numbers_of, write_json

JsonObject = dict[str, Any]
UNLESS_EMPTY = Field(exclude_if=lambda value: value in (None, ()))
"""Annotates a field that is dumped only if it has a value.

A stored subject is found by the digest of its dump, which a new field must therefore not change.
"""


class KeepsDigits(BaseModel):
    """A mixin that keeps the exact digits of numbers in users' JSON, which Pydantic would round."""

    def model_dump(self, *, mode: str = "python", **options: Any) -> JsonObject:
        original = super().model_dump(**options)
        if mode == "python":
            return original
        rounded = super().model_dump(mode=mode, **options)
        return with_numbers_of(original, rounded) if holds_number(original) else rounded

    def model_dump_json(
        self, *, indent: int | None = None, ensure_ascii: bool = False, **options: Any
    ) -> str:
        layout: JsonObject = {"indent": indent, "ensure_ascii": ensure_ascii}
        if not holds_number(self.model_dump(**options)):
            return super().model_dump_json(**layout, **options)
        separators = None if indent else (",", ":")
        return write_json(self.model_dump(mode="json", **options), separators=separators, **layout)

    @classmethod
    def model_validate_json(cls, json_data: Any, **options: Any) -> Self:
        rounded = super().model_validate_json(json_data, **options)
        if not holds_number(original := read_json(json_data)):
            return rounded
        return cls.model_validate(with_numbers_of(original, rounded.model_dump()))


class Record(BaseModel):
    """Data that Sayso wrote. Unknown fields are ignored, so another release's records load."""

    model_config = ConfigDict(frozen=True, serialize_by_alias=True, defer_build=True)

    def but(self, **changes: Any) -> Self:
        """Return a copy with these fields changed. Mypy checks them, but Pydantic does not."""
        return self.model_copy(update=changes)


class Input(Record):
    """Data that a person or another program wrote, where an unknown field is a mistake."""

    model_config = ConfigDict(extra="forbid", defer_build=False)


M = TypeVar("M", bound=BaseModel)


def jsonable(value: Any) -> Any:
    """Act as Pydantic's `to_jsonable_python`, and keep the digits of each `Number`."""
    if isinstance(value, KeepsDigits):
        return value.model_dump(mode="json")
    return with_numbers_of(value, to_jsonable_python(value))


def validated(model: type[M], data: Any, **extra: Any) -> M:
    """Validate data as `model`, or raise `Invalid` with each fault and with `extra`."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise Invalid.of(*faults_of(error), **extra) from None


def faults_of(error: ValidationError) -> list[Fault]:
    """List each bad field and its fault. The values are left out, because they may be secret."""
    return [
        Fault(e["type"], ".".join(map(str, e["loc"])), e["msg"].removeprefix("Value error, "))
        for e in error.errors(include_input=False, include_url=False)
    ]


def explain(error: ValidationError) -> str:
    """Put all of a validation error's faults on one line, without the values."""
    return "; ".join(map(str, faults_of(error)))


@overload
def member_of(parent: JsonObject, key: str) -> JsonObject: ...
@overload
def member_of(parent: JsonObject, key: str, kind: type) -> Any: ...
def member_of(parent: JsonObject, key: str, kind: type = dict) -> Any:
    """Return the value under `key` if its type is `kind`, and otherwise an empty `kind()`."""
    return value if isinstance(value := parent.get(key), kind) else kind()
