"""What a tool's JSON Schema says of the arguments that a condition reads."""

from typing import Any

from sayso.core.base import JsonObject

KeyPath = tuple[str, ...]
_SAMPLES = {"string": "a", "integer": 1, "number": 1.5, "boolean": True}


def keys_at(root: JsonObject, path: KeyPath) -> set[str] | None:
    """Return the keys that the object at `path` may have, or None if they are left open."""
    shapes = _shapes_at(root, path)
    closed = ("properties" in s and s.get("additionalProperties", False) is False for s in shapes)
    if not shapes or not all(closed):
        return None
    return {key for shape in shapes for key in shape["properties"]}


def may_be_any_negative(root: JsonObject, path: KeyPath) -> bool:
    """Tell whether the value at `path` is a number with no lower bound."""
    numbers = (s for s in _shapes_at(root, path) if s.get("type") in ("integer", "number"))
    return any(
        s.keys().isdisjoint({"minimum", "exclusiveMinimum", "enum", "const"}) for s in numbers
    )


def sample(root: JsonObject, paths: tuple[KeyPath, ...]) -> JsonObject | None:
    """Make up arguments that have a value of the schema's type at each of the `paths`.

    Return None unless each path has exactly one type, which is text, a number or a boolean.
    """
    arguments: JsonObject = {}
    for path in paths:
        if any(other != path and other[: len(path)] == path for other in paths):
            continue
        kinds = {str(shape.get("type")) for shape in _shapes_at(root, path)}
        if len(kinds) != 1 or (kind := kinds.pop()) not in _SAMPLES:
            return None
        parent = arguments
        for key in path[:-1]:
            parent = parent.setdefault(key, {})
        parent[path[-1]] = _SAMPLES[kind]
    return arguments


def _shapes_at(root: JsonObject, path: KeyPath) -> list[JsonObject]:
    shapes = _shapes(root, root)
    for key in path:
        inner = [shape.get("properties", {}).get(key, {}) for shape in shapes]
        shapes = [shape for schema in inner for shape in _shapes(schema, root)]
    return shapes


def _shapes(schema: Any, root: JsonObject) -> list[JsonObject]:
    """Return a schema's alternatives other than null, with references followed."""
    if not isinstance(schema, dict):
        return [{}]
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return [shape for option in options for shape in _shapes(option, root)]
    if "$ref" in schema:
        return [root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2], {})]
    return [] if schema.get("type") == "null" else [schema]
