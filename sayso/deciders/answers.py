"""Reading a machine's answer strictly: one that could be read in two ways is no answer."""

import json
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from sayso.core.base import JsonObject, explain
from sayso.deciders.base import DeciderFailure

T = TypeVar("T", bound=BaseModel)


def read_answer(who: str, text: str | bytes, shape: type[T]) -> T:
    try:
        value = json.loads(text, object_pairs_hook=_no_repeats)
        if isinstance(value, dict):
            return shape.model_validate(value, strict=True)
        fault = "it is not a JSON object"
    except ValidationError as error:
        fault = explain(error)
    except KeyError:
        fault = "it repeats a key"
    except (ValueError, RecursionError):
        fault = "it is not JSON"
    raise DeciderFailure(f"The {who}'s reply is not a verdict: {fault}.")


def _no_repeats(pairs: list[tuple[str, Any]]) -> JsonObject:
    if len(members := dict(pairs)) < len(pairs):
        raise KeyError
    return members
