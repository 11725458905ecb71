"""Reading a machine's answer strictly: one that could be read in two ways is no answer."""

from typing import TypeVar

from pydantic import BaseModel, ValidationError

from sayso.core.base import explain
from sayso.core.errors import Invalid
from sayso.core.strict_json import RepeatedKey, parse_json
from sayso.deciders.base import DeciderFailure

T = TypeVar("T", bound=BaseModel)


def read_answer(who: str, text: str | bytes, shape: type[T]) -> T:
    try:
        if isinstance(value := parse_json(text, "The reply"), dict):
            return shape.model_validate(value, strict=True)
        fault = "it is not a JSON object"
    except ValidationError as error:
        fault = explain(error)
    except Invalid as error:
        fault = "it repeats a key" if isinstance(error, RepeatedKey) else "it is not JSON"
    raise DeciderFailure(f"The {who}'s reply is not a verdict: {fault}.")
