"""Checking that an edit keeps each value's JSON type, wherever a schema does not allow another.

An outside caller need not describe its arguments. The values that it sent are then the only
evidence of what its code can take.
"""

from collections.abc import Iterator
from typing import Any

from sayso.core.arguments.canonical import KeyPath, dotted
from sayso.core.arguments.schemas.dialects import normalized
from sayso.core.arguments.schemas.nodes import (
    Node,
    has_type,
    in_place,
    of_item,
    of_property,
    type_of,
)
from sayso.core.base import JsonObject
from sayso.core.errors import Fault, Invalid
from sayso.core.json.aligning import origins

_WORDS = {
    "null": "null",
    "boolean": "true or false",
    "integer": "a number",
    "number": "a number",
    "string": "text",
    "array": "a list",
    "object": "an object",
}
# Comparing each added item with every old item would take quadratic time.
_MOST_COMPARED = 20


def require_kept_types(before: JsonObject, edited: JsonObject, schema: JsonObject | None) -> None:
    """Raise `Invalid` if a value's type has changed, and the schema does not name its new type.

    An item that is added to a list must be like one of the list's old items. A member that is added
    to an object has no earlier type, so it may have any.
    """
    if fault := next(_faults(before, edited, [normalized(schema or {})], ()), None):
        raise Invalid.of(fault)


def _faults(old: Any, new: Any, nodes: list[Node], path: KeyPath) -> Iterator[Fault]:
    if isinstance(old, dict) and isinstance(new, dict):
        nodes = in_place(*nodes)
        for key in filter(old.__contains__, new):
            inner = [each for node in nodes for each in of_property(node, key)]
            yield from _faults(old[key], new[key], inner, (*path, key))
    elif isinstance(old, list) and isinstance(new, list):
        yield from _in_items(old, new, in_place(*nodes), path) if old else ()
    elif _kind(old) != _kind(new) and not _is_named(type_of(new), nodes):
        message = f"it must stay {_kind(old)}, and the edit makes it {_kind(new)}."
        yield Fault("type", dotted(path), message)


def _in_items(old: list[Any], new: list[Any], nodes: list[Node], path: KeyPath) -> Iterator[Fault]:
    by_kind: dict[str, list[Any]] = {}
    for item in old:
        by_kind.setdefault(_kind(item), []).append(item)
    for at, (origin, item) in enumerate(zip(origins(old, new), new, strict=True)):
        inner = [each for node in nodes for each in of_item(node, at)]
        like = by_kind.get(_kind(item), old)[:_MOST_COMPARED] if origin is None else [old[origin]]
        faults = (next(_faults(each, item, inner, (*path, at)), None) for each in like)
        if (first := next(faults)) and all(faults):
            yield first


def _kind(value: Any) -> str:
    return _WORDS[type_of(value)]


def _is_named(type: str, nodes: list[Node]) -> bool:
    return any(
        has_type(type, node.get("type", ())) or ("enum" in node and type in node["enum"].types)
        for node in in_place(*nodes)
    )
