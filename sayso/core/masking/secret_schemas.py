"""Finding the keys that a JSON Schema declares secret, with `format: password` or `writeOnly`."""

from collections.abc import Iterator
from typing import Any

from sayso.core.arguments.shapes import Shape
from sayso.core.masking.secret_patterns import is_credential

UNNAMED = ""
"""Stands for a declaration that names no key, as under the top `additionalProperties`."""
_DEFINITION = "#"


def is_secret(node: dict[str, Any]) -> bool:
    return node.get("format") == "password" or node.get("writeOnly") is True


def declared_keys(schema: Any) -> set[str]:
    """Return the declared keys, at any depth.

    References are not followed. A key whose reference might lead to a declaration counts as
    declared.
    """
    nodes = list(_nodes(schema, UNNAMED))
    keys = {key for key, node in nodes if is_secret(node)}
    references = [(key, str(node["$ref"])) for key, node in nodes if "$ref" in node]
    if keys:
        keys |= {key for key, target in references if "/properties/" in target}
    if _DEFINITION in keys:
        keys |= {key for key, _ in references}
    return keys - {_DEFINITION}


def password_keys(arguments: Any, schema: dict[str, Any] | None) -> set[str]:
    """Return the keys under which these arguments hold what the schema calls a password.

    `declared_keys` may name too many, and masking those would hide what is being approved.
    """

    def walk(value: Any, shape: Shape, key: str) -> Iterator[str]:
        shape = shape.narrowed(value)
        if isinstance(value, dict):
            for name, item in value.items():
                yield from walk(item, shape.member(name), name)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield from walk(item, shape.item(index), key)
        elif shape.schema.get("format") == "password":
            yield key

    return set(walk(arguments, Shape.of(schema), UNNAMED)) if declared_keys(schema) else set()


def _nodes(node: Any, key: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each part of a schema, with the nearest key that it describes."""
    if isinstance(node, list):
        for item in node:
            yield from _nodes(item, key)
    elif isinstance(node, dict):
        yield key, node
        for keyword, inner in node.items():
            if keyword in ("properties", "$defs", "definitions") and isinstance(inner, dict):
                for name, item in inner.items():
                    yield from _nodes(item, name if keyword == "properties" else _DEFINITION)
            else:
                yield from _nodes(inner, key)


def takes_secret(schema: Any) -> bool:
    """Tell whether a schema has a key that is declared a secret, or is named like a credential."""
    return any(is_secret(node) or is_credential(str(key)) for key, node in _nodes(schema, UNNAMED))
