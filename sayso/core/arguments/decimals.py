"""Validating JSON as a user's type, so that each `Decimal` gets the digits that were written."""

import copy
import json
from decimal import Decimal
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticCustomError

from sayso.core.arguments.canonical import parts_of, unwrapped
from sayso.core.json.exact import exact, fits_a_float, holds_number, replace_numbers
from sayso.core.limits import MAX_NUMBER_CHARS

T = TypeVar("T")


def validate_exactly(adapter: TypeAdapter[T], value: Any, **options: Any) -> T:
    """Validate a parsed JSON value. Raises Pydantic's `ValidationError`.

    Pydantic's JSON mode decides what is valid and which member of a union applies, but it passes
    every number through a float. Python mode keeps the digits, so the value is validated in both
    modes, and Python mode's value is returned if its types are the same.
    """
    value = replace_numbers(value, _whole_if_large) if holds_number(value) else value
    rounded = adapter.validate_json(json.dumps(value), **options)
    if not (holds_number(value, float) and Decimal in (types := _types(rounded))):
        return rounded
    whole = adapter.validate_python(copy.deepcopy(value), strict=False, **options)
    if _types(whole) == types:
        return whole
    if all(fits_a_float(exact(each)) for _, each in parts_of(value) if isinstance(each, float)):
        return rounded  # For example `5.00` as `int | Decimal`. Only trailing zeros are lost.
    fault = PydanticCustomError("inexact", "A number would lose digits here. Send it as text")
    raise ValidationError.from_exception_data("", [{"type": fault, "input": None}])


def _whole_if_large(number: float) -> float:
    """Turn `9007199254740993.0` into an `int`. Pydantic's own conversion would round it."""
    value = exact(number)
    is_whole = value.adjusted() < MAX_NUMBER_CHARS and value == value.to_integral_value()
    return int(value) if is_whole and not fits_a_float(value) else number


def _types(value: Any) -> list[type]:
    parts = (unwrapped(part) for _, part in parts_of(value))
    return [float if isinstance(part, float) else type(part) for part in parts]
