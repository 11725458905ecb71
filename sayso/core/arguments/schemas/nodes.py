"""A schema in normal form, and what can be read off it without a value.

A node is a JSON Schema of 2020-12 whose keywords are all well formed. `type` is a tuple, `enum` is
`Choices`, a pattern is a `Pattern`, `$ref` is a `Reference`, and no schema is a boolean.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from sayso.core.json.exact import without_padding
from sayso.core.wording.text import shorten

Node = dict[str, Any]

TYPES = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})
NOTHING: Node = {"type": ()}
UNKNOWN: Node = {"additionalProperties": {}, "items": {}}
"""Stands for a schema that cannot be read. It accepts any value, with any members."""

_TYPE_OF = {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}


@dataclass(eq=False)
class Reference:
    target: Node = field(default_factory=dict, repr=False)


class Choices:
    """The values of an `enum`, to be looked up in constant time."""

    def __init__(self, values: list[Any]) -> None:
        self.types = {type_of(value) for value in values}
        self._keys = {canonical(value) for value in values}
        self._text = shorten(repr(values), 250)

    def __contains__(self, value: Any) -> bool:
        return type_of(value) in self.types and canonical(value) in self._keys

    def __repr__(self) -> str:
        return self._text


def type_of(value: Any) -> str:
    if isinstance(value, float):
        return "integer" if value.is_integer() else "number"
    return _TYPE_OF.get(type(value), "null")


def has_type(type: str, types: Iterable[str]) -> bool:
    return any(each == type or (each, type) == ("number", "integer") for each in types)


def canonical(value: Any) -> str:
    """Return a lookup key that is the same for equal JSON values: 1 equals 1.0, but not `true`.

    The key is text because a sender can choose numbers whose hashes all collide.
    """
    if isinstance(value, dict):
        members = (f"{key!r}:{canonical(value[key])}" for key in sorted(value))
        return "{" + ",".join(members) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(canonical, value)) + "]"
    value = without_padding(value)
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


def in_place(*nodes: Node) -> list[Node]:
    """Return these nodes and all the others that may describe the same value."""
    found: dict[int, Node] = {}
    stack = list(nodes)
    while stack:
        if id(node := stack.pop()) not in found:
            found[id(node)] = node
            stack += [*_parts(node), *node.get("anyOf", ()), *node.get("oneOf", ())]
            stack += [node[key] for key in ("if", "then", "else") if key in node]
            stack += node.get("dependentSchemas", {}).values()
    return list(found.values())


def property_names(node: Node) -> set[str]:
    return {name for each in in_place(node) for name in each.get("properties", ())}


def of_property(node: Node, key: str) -> list[Node]:
    """Return what a node's own keywords say of one member of an object."""
    found = [each for pattern, each in node.get("patternProperties", ()) if pattern.matches(key)]
    if key in node.get("properties", ()):
        found.append(node["properties"][key])
    return found or ([node["additionalProperties"]] if "additionalProperties" in node else [])


def of_item(node: Node, index: int) -> list[Node]:
    """Return what a node's own keywords say of one item of a list."""
    if index < len(node.get("prefixItems", ())):
        return [node["prefixItems"][index]]
    return [node["items"]] if "items" in node else []


def types_taken(node: Node, known: dict[int, frozenset[str]]) -> frozenset[str]:
    """Return the JSON types that a node accepts.

    `known` caches the answer for each node, which also stops a loop of references.
    """
    if id(node) not in known:
        known[id(node)] = TYPES
        types = frozenset(type for type in TYPES if has_type(type, node.get("type", TYPES)))
        if "enum" in node:
            types &= node["enum"].types
        for part in _parts(node):
            types &= types_taken(part, known)
        if "anyOf" in node:
            types &= {type for each in node["anyOf"] for type in types_taken(each, known)}
        known[id(node)] = types
    return known[id(node)]


def _parts(node: Node) -> list[Node]:
    return [*node.get("allOf", ()), *([node["$ref"].target] if "$ref" in node else ())]
