"""Base classes for the two kinds of data: records that we wrote, and input that others wrote."""

from typing import Any, Self, TypeVar, overload

from pydantic import BaseModel, ConfigDict, ValidationError

from sayso.core.errors import Fault, Invalid

JsonObject = dict[str, Any]


class Record(BaseModel):
    """Data that Sayso wrote. Unknown fields are ignored, so another release's records load."""

    model_config = ConfigDict(frozen=True, serialize_by_alias=True, defer_build=True)

    def but(self, **changes: Any) -> Self:
        """Return a copy with these fields changed. Mypy checks them, but nothing validates."""
        return self.model_copy(update=changes)


class Input(Record):
    """Data that a person or another program wrote, where an unknown field is a mistake."""

    model_config = ConfigDict(extra="forbid", defer_build=False)


M = TypeVar("M", bound=BaseModel)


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
    return "; ".join(map(str, faults_of(error)))


@overload
def part(parent: JsonObject, key: str) -> JsonObject: ...
@overload
def part(parent: JsonObject, key: str, kind: type) -> Any: ...
def part(parent: JsonObject, key: str, kind: type = dict) -> Any:
    """Return the value under `key` if it is of this kind, and otherwise an empty one."""
    return value if isinstance(value := parent.get(key), kind) else kind()
