"""Reading and writing JSON without changing the digits of its numbers.

Python's `json` and Pydantic both read `1.10` as `1.1`, and round `1.123456789012345678`. So all
JSON that can hold a user's values goes through `read_json` and `write_json`.
"""

import hashlib
import json
from collections.abc import Callable
from decimal import Decimal
from itertools import chain, compress
from typing import Any, Self


class Number(float):
    """A float that prints as it was written, so that `Decimal(str(number))` is exact."""

    __slots__ = ("_text",)
    _text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number._text = text
        return number

    def __repr__(self) -> str:
        return self._text

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self._text,)


def number(text: str) -> float:
    """Read a number. It is a plain float if that prints the same, and otherwise a `Number`."""
    return value if repr(value := float(text)) == text else Number(text)


def number_of(value: Decimal) -> int | float:
    """Turn a `Decimal` into the JSON number that has its digits."""
    text = f"{value:f}" if abs(value.adjusted()) < 100 else str(value)
    return int(text) if text.lstrip("-").isdigit() else number(text)


def exact(value: float) -> Decimal:
    return Decimal(str(value))


def fits_a_float(value: Decimal) -> bool:
    """Tell whether a float prints this value, give or take trailing zeros."""
    return exact(float(value)) == value


def read_json(text: str | bytes, **options: Any) -> Any:
    """Act as `json.loads`. For text that others wrote, use `strict.parse_json`."""
    return json.loads(text, parse_float=number, **options)


def write_json(value: Any, **options: Any) -> str:
    """Act as `json.dumps`, and write each `Number` with its own digits."""
    text = json.dumps(value, **options)
    if not holds_number(value):
        return text
    # `json` cannot write raw text, so each number goes in as a string between two marks, which are
    # then removed with the quotes. The mark is a hash of the JSON, so the JSON cannot contain it.
    mark = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
    text = json.dumps(replace_numbers(value, lambda each: f"{mark}{each}{mark}"), **options)
    return text.replace(f'"{mark}', "").replace(f'{mark}"', "")


def holds_number(value: Any, kind: type = Number) -> bool:
    """Tell whether a value contains a number of this type. Goes level by level, for speed."""
    level = [value]
    while True:
        kinds = set(map(type, level))
        if any(issubclass(each, kind) for each in kinds):
            return True
        containers = {each for each in kinds if issubclass(each, dict | list | tuple)}
        if not containers:
            return False
        nested = compress(level, map(containers.__contains__, map(type, level)))
        level = [*chain.from_iterable(i.values() if isinstance(i, dict) else i for i in nested)]


def replace_numbers(value: Any, replacement: Callable[[Any], Any], kind: type = Number) -> Any:
    """Copy a value, applying `replacement` to each number of this type."""
    if isinstance(value, dict):
        return {key: replace_numbers(item, replacement, kind) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [replace_numbers(item, replacement, kind) for item in value]
    return replacement(value) if isinstance(value, kind) else value


def without_padding(value: Any) -> Any:
    """Copy a value with `1.10` as `1.1`, so that equal amounts get equal digests."""
    if not holds_number(value):
        return value
    return replace_numbers(value, lambda each: float(each) if fits_a_float(exact(each)) else each)


def with_numbers_of(original: Any, rounded: Any) -> Any:
    """Put each `Number` of `original` back into `rounded`, a copy made by another library."""
    if isinstance(original, dict) and isinstance(rounded, dict):
        return {key: with_numbers_of(original.get(key), item) for key, item in rounded.items()}
    if isinstance(original, list | tuple) and isinstance(rounded, list | tuple):
        same_items = len(original) == len(rounded)
        return list(map(with_numbers_of, original, rounded)) if same_items else rounded
    return original if isinstance(original, Number) and original == rounded else rounded
