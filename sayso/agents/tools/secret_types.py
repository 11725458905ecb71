"""Finding the keys of a tool's arguments whose type says that they are secret."""

import dataclasses
from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import RootModel
from typing_extensions import is_typeddict

from sayso.core.arguments.canonical import SECRET_TYPES, key_of


def secret_keys(key: str, annotation: Any, seen: set[tuple[str, int]]) -> Iterator[str]:
    """Return the keys, from `key` down, whose type is or contains a secret."""
    if (key, id(annotation)) in seen or get_origin(annotation) is Literal:
        return
    kind = get_origin(annotation) or annotation
    if isinstance(kind, type) and issubclass(kind, SECRET_TYPES):
        yield key
        return
    inner = get_args(annotation)[: 1 if kind is Annotated else None]
    members = [(key, argument) for argument in inner]
    if named := _members(key, kind):
        seen.add((key, id(annotation)))  # Only a named type can refer to itself.
    for member_key, member in members + named:
        yield from secret_keys(member_key, member, seen)


def _members(key: str, kind: Any) -> list[tuple[str, Any]]:
    for wrapped in ("__value__", "__supertype__"):  # A type alias, a NewType.
        if hasattr(kind, wrapped):
            return [(key, getattr(kind, wrapped))]
    if not isinstance(kind, type):
        return []
    if issubclass(kind, RootModel):
        return [(key, kind.model_fields["root"].annotation)]
    if fields := getattr(kind, "__pydantic_fields__", None):
        return [(key_of(name, field), field.annotation) for name, field in fields.items()]
    if dataclasses.is_dataclass(kind) or is_typeddict(kind):
        return list(get_type_hints(kind).items())
    if issubclass(kind, tuple):  # A named tuple becomes a list, which has no keys of its own.
        return [(key, hint) for hint in get_type_hints(kind).values()]
    return []
