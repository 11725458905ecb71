"""Validated Python values as plain JSON, and which keys of that JSON hold secrets.

Pydantic's serializers are not used: `exclude`, `field_serializer` and the like could show policy
and reviewers something other than what the tool gets.
"""

import dataclasses
import json
from collections import deque
from collections.abc import Iterator, Mapping
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import AliasChoices, BaseModel, RootModel, Secret, SecretBytes, SecretStr
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python
from typing_extensions import is_typeddict

_SECRETS = (Secret, SecretStr, SecretBytes)
_LARGEST_EXACT = 2**53


def plain(value: Any) -> Any:
    """Turn a value into JSON that is the same in every process, with secrets revealed."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, _SECRETS):
        return plain(value.get_secret_value())
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, Decimal):
        return _number(value)
    if isinstance(value, RootModel):
        return plain(value.root)
    if isinstance(value, BaseModel):
        fields = type(value).model_fields.items()
        own = {key_of(name, field): getattr(value, name) for name, field in fields}
        return plain({**(value.model_extra or {}), **own})
    if dataclasses.is_dataclass(value):
        known = getattr(value, "__pydantic_fields__", {})
        names = [field.name for field in dataclasses.fields(value) if field.init]
        return {key_of(name, known.get(name)): plain(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {_as_key(plain(key)): plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=json.dumps)
    if isinstance(value, list | tuple | deque):
        return [plain(item) for item in value]
    return to_jsonable_python(value)


def key_of(name: str, field: FieldInfo | None) -> str:
    """Return the key under which a field appears in the schema."""
    alias = field.validation_alias if field else None
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return next((choice for choice in choices if isinstance(choice, str)), name)


def secret_keys(key: str, annotation: Any, seen: set[tuple[str, int]]) -> Iterator[str]:
    """Return the keys, from `key` down, whose type is or contains a secret."""
    if (key, id(annotation)) in seen or get_origin(annotation) is Literal:
        return
    kind = get_origin(annotation) or annotation
    if isinstance(kind, type) and issubclass(kind, _SECRETS):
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


def _number(value: Decimal) -> int | float | str:
    """Give a number wherever one is exact, so that a rule can say `args.amount > 100`."""
    if not value.is_finite():
        return float("nan")
    if value.copy_abs() < _LARGEST_EXACT:
        if value == value.to_integral_value():
            return int(value)
        if Decimal(repr(float(value))) == value:
            return float(value)
    return str(value)


def _as_key(key: Any) -> str:
    return key if isinstance(key, str) else json.dumps(key)
