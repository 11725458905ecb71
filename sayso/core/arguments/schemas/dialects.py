"""Rewriting a JSON Schema of any dialect into the normal form that `nodes.py` describes.

A keyword is recognised by the shape of its value, since `$schema` is often absent or wrong. A
keyword that cannot be read is dropped, and the others are still checked.
"""

import math
import re
from contextlib import suppress
from typing import Any

from referencing import Registry
from referencing.jsonschema import DRAFT202012, specification_with

from sayso.core.arguments.schemas.nodes import (
    NOTHING,
    TYPES,
    UNKNOWN,
    Choices,
    Node,
    Reference,
    has_type,
    type_of,
)
from sayso.core.arguments.schemas.patterns import Pattern, compiled
from sayso.core.base import JsonObject

_TYPE_NAMES = {name: name for name in TYPES} | {
    "bool": "boolean",
    "int": "integer",
    "float": "number",
    "double": "number",
    "str": "string",
    "list": "array",
    "dict": "object",
}
_COUNTS = tuple(
    f"{end}{what}"
    for what in ("Length", "Items", "Properties", "Contains")
    for end in ("min", "max")
)
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
# Values are checked in this order, so the first fault found is the plainest.
_KEYWORDS = (
    *("type", "enum", *_BOUNDS, "multipleOf", *_COUNTS, "pattern", "required", "dependentRequired"),
    *("additionalProperties", "properties", "patternProperties", "propertyNames"),
    *("dependentSchemas", "prefixItems", "items", "uniqueItems", "contains"),
    *("$ref", "$dynamicRef", "$recursiveRef", "allOf", "anyOf", "oneOf", "not", "if", "then"),
    *("else", "unevaluatedProperties", "unevaluatedItems", "format"),
)
# `additionalProperties` applies to whatever `properties` does not list, and likewise for the other
# pairs. So if the first keyword of a pair is dropped as unreadable, the second must be dropped too,
# or it would apply to every member.
_REST = {
    "properties": "additionalProperties",
    "patternProperties": "additionalProperties",
    "prefixItems": "items",
}


class _Unreadable(Exception):
    pass


def normalized(schema: JsonObject) -> Node:
    dialect = str(schema.get("$schema"))
    # The registry holds only this schema and has no `retrieve` function, so a `$ref` to a URL is
    # never fetched.
    root = _specification(dialect).create_resource(schema)
    registry = Registry().with_resource("", root)
    with suppress(AttributeError, TypeError, ValueError):  # The id is no URI.
        registry = registry.with_resource(root.id() or "", root)
    return _Reader(dialect, exact=False).read(schema, registry.resolver())


def _specification(dialect: str) -> Any:
    return specification_with(dialect, default=DRAFT202012)


class _Reader:
    """Turns a schema into nodes, dropping or loosening the keywords that it cannot read.

    With `exact`, it raises `_Unreadable` instead. Schemas under `not`, `if` and `contains` are read
    that way, since loosening them could make the whole schema stricter.
    """

    def __init__(self, dialect: str, *, exact: bool) -> None:
        self._dialect, self._exact = dialect, exact
        self._specification = _specification(dialect)
        self._ref_stands_alone = re.search("draft-0[3-7]", dialect) is not None
        self._references: dict[int, Reference] = {}
        self._unread: list[tuple[Reference, Any]] = []

    def read(self, schema: Any, scope: Any) -> Node:
        root = self._node(schema, self._entered(schema, scope))
        while self._unread:  # A loop, since a chain of references can be longer than the stack.
            reference, resolved = self._unread.pop()
            reference.target = self._node(resolved.contents, resolved.resolver)
        return root

    def _entered(self, schema: Any, scope: Any) -> Any:
        """Return the scope in which a schema's references resolve, which its `$id` changes."""
        with suppress(AttributeError, TypeError, ValueError):  # The id is no URI.
            resource = self._specification.create_resource(schema)
            if resource.id() and not resource.id().startswith("#"):
                return scope.in_subresource(resource)
        return scope

    def _node(self, schema: Any, scope: Any) -> Node:
        if isinstance(schema, bool):
            return {} if schema else NOTHING
        if not isinstance(schema, dict):
            self._allow_loosening()
            return UNKNOWN
        if nullable := _is_nullable(schema):
            self._allow_loosening()
        if self._ref_stands_alone and "$ref" in schema:
            schema = {"$ref": schema["$ref"]}
        schema = _modern(schema)
        node: Node = {}
        left_out = []
        for keyword in (keyword for keyword in _KEYWORDS if keyword in schema):
            try:
                node[keyword] = self._value(keyword, schema[keyword], scope)
            except _Unreadable:
                self._allow_loosening()
                left_out.append(keyword)
        self._loosen(node, left_out)
        return {"anyOf": [node, {"type": ("null",)}]} if nullable else node

    def _loosen(self, node: Node, left_out: list[str]) -> None:
        """Loosen the keywords that are stricter than their author can have meant."""
        node |= {_REST[keyword]: {} for keyword in left_out if keyword in _REST}
        if left_out:
            node["allOf"] = [*node.get("allOf", ()), UNKNOWN]
        types = node.get("type", TYPES)
        if "enum" in node and not any(has_type(each, types) for each in node["enum"].types):
            self._allow_loosening()
            # No choice has an allowed type, as when the `enum` for a list's items was put on the
            # list.
            del node["enum"]
        if "oneOf" in node and not self._exact:
            # Generators write `oneOf` for any union, though its members may overlap.
            node["allOf"] = [*node.get("allOf", ()), {"anyOf": node.pop("oneOf")}]

    def _allow_loosening(self) -> None:
        if self._exact:
            raise _Unreadable

    def _value(self, keyword: str, value: Any, scope: Any) -> Any:
        """Return a keyword's value in normal form, or raise `_Unreadable`."""

        def child(schema: Any) -> Node:
            return self._node(schema, self._entered(schema, scope))

        match keyword, value:
            case "type", str() | [_, *_]:
                return _types(value)
            case "enum", [_, *_]:
                return Choices(value)
            case "multipleOf", _ if _is_number(value) and value > 0:
                return value
            case _ if keyword in _BOUNDS and _is_number(value):
                return value
            case _ if keyword in _COUNTS and type_of(value) == "integer" and value >= 0:
                return value
            case "uniqueItems", bool():
                return value
            case "format", _:  # It is never checked, but tells a date from free text.
                return value
            case "pattern", str():
                return _pattern(value)
            case "required", _ if _is_names(value):
                return value
            case "dependentRequired", dict() if all(map(_is_names, value.values())):
                return value
            case "properties" | "dependentSchemas", dict():
                return {name: child(each) for name, each in value.items()}
            case "patternProperties", dict():
                return [(_pattern(source), child(each)) for source, each in value.items()]
            case "allOf" | "anyOf" | "oneOf" | "prefixItems", [_, *_]:
                return [child(each) for each in value]
            case "additionalProperties" | "propertyNames" | "items" | "then" | "else", _:
                return child(value)
            case "unevaluatedProperties" | "unevaluatedItems", _ if not self._exact:
                return child(value)
            case "not" | "if" | "contains", _:
                if self._exact:
                    return child(value)
                return _Reader(self._dialect, exact=True).read(value, scope)
            case "$ref", str():
                return self._reference(value, scope)
        raise _Unreadable

    def _reference(self, uri: str, scope: Any) -> Reference:
        try:
            resolved = scope.lookup(uri)
        except Exception:  # The library takes the schema to be well formed, and fails in any way.
            raise _Unreadable from None
        if (key := id(resolved.contents)) not in self._references:
            self._references[key] = Reference()
            self._unread.append((self._references[key], resolved))
        return self._references[key]


def _modern(schema: JsonObject) -> JsonObject:
    """Respell the keywords of older drafts as 2020-12 has them, and `const` as an `enum`."""
    schema = dict(schema)
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema["items"]
        schema["items"] = schema.get("additionalItems", True)
    if isinstance(needs := schema.get("dependencies"), dict):
        schema["dependentRequired"] = {k: v for k, v in needs.items() if isinstance(v, list)}
        schema["dependentSchemas"] = {k: v for k, v in needs.items() if not isinstance(v, list)}
    if "const" in schema:
        schema["enum"] = [schema["const"]]
    return schema


def _is_nullable(schema: JsonObject) -> bool:
    """Tell whether a schema is meant to allow null, though its `type` or `enum` may forbid it."""
    types = schema.get("type")
    return (
        schema.get("nullable") is True
        or schema.get("x-nullable") is True
        or schema.get("default", ...) is None
        or (isinstance(types, list) and "null" in types and "enum" in schema)
    )


def _types(names: str | list[Any]) -> tuple[str, ...]:
    listed = [names] if isinstance(names, str) else names
    try:
        # YAML reads an unquoted `null` in a list of types as no value.
        return tuple(_TYPE_NAMES["null" if name is None else str(name).lower()] for name in listed)
    except KeyError:
        raise _Unreadable from None


def _pattern(source: str) -> Pattern:
    if (pattern := compiled(source)) is None:
        raise _Unreadable
    return pattern


def _is_number(value: Any) -> bool:
    return type(value) is int or (isinstance(value, float) and math.isfinite(value))


def _is_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)
