"""Base classes for the two kinds of data: records that we wrote, and input that others wrote."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

JsonObject = dict[str, Any]


class Record(BaseModel):
    """Immutable, and tolerant of unknown fields so that another release's records still load."""

    model_config = ConfigDict(frozen=True, serialize_by_alias=True, defer_build=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Input(Record):
    """Written by a person or another program, so an unknown field is a mistake."""

    model_config = ConfigDict(extra="forbid", defer_build=False)


def explain(error: ValidationError) -> str:
    """Name each bad field and its fault, leaving the values out because they may be secret."""
    faults = []
    for fault in error.errors(include_input=False, include_url=False):
        place = ".".join(str(part) for part in fault["loc"])
        message = fault["msg"].removeprefix("Value error, ")
        faults.append(f"{place}: {message}" if place else message)
    return "; ".join(faults)
