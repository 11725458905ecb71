"""Checking a value against a schema in normal form, in time that is linear in the value.

These keywords replace those of `jsonschema` that are quadratic or worse, or that misread decimals.
"""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators

from sayso.core.arguments.schemas.nodes import (
    NOTHING,
    Choices,
    Node,
    Reference,
    canonical,
    has_type,
    in_place,
    of_item,
    of_property,
    type_of,
)
from sayso.core.arguments.schemas.patterns import Pattern

Errors = Iterator[ValidationError]

# The rounding error that `multipleOf` tolerates, as servers do: 0.1 + 0.2 is a multiple of 0.1.
_ROUNDING = Fraction(1, 10**9)
_followed: ContextVar[dict[tuple[Reference, int], ValidationError | None]] = ContextVar("followed")


def first_error(
    node: Node, value: Any, counts: Callable[[ValidationError], bool]
) -> ValidationError | None:
    token = _followed.set({})
    try:
        return next(filter(counts, _VALIDATOR.descend(value, node)), None)
    finally:
        _followed.reset(token)


def _name_of(value: Any) -> str:
    """Refer to a value in an error message, as "the list", "the object" or its `repr`.

    Printing a large list or object, once for each option of a union, would be slow.
    """
    return {"array": "the list", "object": "the object"}.get(type_of(value)) or repr(value)


def _type(validator: Any, types: tuple[str, ...], value: Any, node: Node) -> Errors:
    if not has_type(type_of(value), types):
        fault = f"is not of type {', '.join(map(repr, types))}" if types else "is not allowed"
        yield ValidationError(f"{_name_of(value)} {fault}")


def _enum(validator: Any, choices: Choices, value: Any, node: Node) -> Errors:
    if value not in choices:
        yield ValidationError(f"{_name_of(value)} is not one of {choices!r}")


def _multiple_of(validator: Any, step: float, value: Any, node: Node) -> Errors:
    if type_of(value) in ("integer", "number"):
        # Convert through `str` to get the decimal as it was written. In binary floats, 19.99 is not
        # a multiple of 0.01.
        exact = Fraction(str(step))
        rest = Fraction(str(value)) % exact
        if min(rest, exact - rest) > _ROUNDING:
            yield ValidationError(f"{value!r} is not a multiple of {step}")


def _pattern(validator: Any, pattern: Pattern, value: Any, node: Node) -> Errors:
    if isinstance(value, str) and not pattern.matches(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _unique_items(validator: Any, unique: bool, value: Any, node: Node) -> Errors:
    if unique and isinstance(value, list):
        first: dict[str, int] = {}
        for index, item in enumerate(value):
            if (earlier := first.setdefault(canonical(item), index)) != index:
                yield ValidationError(f"items must be unique, and {index} repeats {earlier}")


def _pattern_properties(
    validator: Any, patterns: list[tuple[Pattern, Node]], value: Any, node: Node
) -> Errors:
    for key in value if isinstance(value, dict) else ():
        for pattern, each in patterns:
            if pattern.matches(key):
                yield from validator.descend(value[key], each, path=key)


def _additional_properties(validator: Any, rest: Node, value: Any, node: Node) -> Errors:
    if isinstance(value, dict):
        named, patterns = node.get("properties", ()), node.get("patternProperties", ())
        for key in value:
            if key not in named and not any(pattern.matches(key) for pattern, _ in patterns):
                yield from _other_property(validator, rest, value, key)


def _unevaluated_properties(validator: Any, rest: Node, value: Any, node: Node) -> Errors:
    """Check the properties that no branch declares, even a branch that the value does not fit."""
    branches = in_place(node)
    if isinstance(value, dict) and not _any_other(branches, node, "unevaluatedProperties"):
        for key in value:
            if not any(_is_open(of_property(branch, key)) for branch in branches):
                yield from _other_property(validator, rest, value, key)


def _unevaluated_items(validator: Any, rest: Node, value: Any, node: Node) -> Errors:
    """Check the items that no branch declares, even a branch that the value does not fit."""
    branches = in_place(node)
    if any("contains" in branch for branch in branches):
        return
    if isinstance(value, list) and not _any_other(branches, node, "unevaluatedItems"):
        for index, item in enumerate(value):
            if not any(_is_open(of_item(branch, index)) for branch in branches):
                yield from validator.descend(item, rest, path=index)


def _any_other(branches: list[Node], node: Node, keyword: str) -> bool:
    return _is_open([each[keyword] for each in branches if keyword in each and each is not node])


def _is_open(nodes: list[Node]) -> bool:
    return any(node is not NOTHING for node in nodes)


def _other_property(validator: Any, rest: Node, value: dict[str, Any], key: str) -> Errors:
    if rest is NOTHING:
        yield ValidationError(f"Additional properties are not allowed ({key!r} was unexpected)")
    else:
        yield from validator.descend(value[key], rest, path=key)


def _any_of(validator: Any, options: list[Node], value: Any, node: Node) -> Errors:
    errors = []
    for option in options:
        if (error := next(validator.descend(value, option), None)) is None:
            return
        errors.append(error)
    # The options for another type of value, such as null, have nothing useful to say.
    telling = [error for error in errors if error.path or error.validator != "type"]
    if len(telling) == 1:
        yield telling[0]
    else:
        yield ValidationError(f"{_name_of(value)} is not valid under any of the given schemas")


def _not(validator: Any, barred: Node, value: Any, node: Node) -> Errors:
    if next(validator.descend(value, barred), None) is None:
        yield ValidationError(f"{_name_of(value)} is ruled out by the schema's `not`")


def _ref(validator: Any, reference: Reference, value: Any, node: Node) -> Errors:
    """Follow a reference once for each value, or a recursive union takes exponential time."""
    followed, key = _followed.get(), (reference, id(value))
    if key not in followed:
        followed[key] = None  # If the reference loops back to here, it passes.
        followed[key] = next(validator.descend(value, reference.target), None)
    if error := followed[key]:
        # A copy, since each caller on the way up adds to the path.
        yield ValidationError(error.message, validator=error.validator, path=error.path)


_extend: Any = validators.extend
_VALIDATOR: Any = _extend(
    Draft202012Validator,
    {
        "$ref": _ref,
        "additionalProperties": _additional_properties,
        "anyOf": _any_of,
        "enum": _enum,
        "multipleOf": _multiple_of,
        "not": _not,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "type": _type,
        "unevaluatedItems": _unevaluated_items,
        "unevaluatedProperties": _unevaluated_properties,
        "uniqueItems": _unique_items,
    },
)({})
