"""Canonical JSON: the one form in which policy and reviewers get validated Python values.

Pydantic's serializers are not used: `exclude`, `field_serializer` and the like could show policy
and reviewers something other than what the tool gets.
"""

import dataclasses
import json
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import AliasChoices, BaseModel, RootModel, Secret, SecretBytes, SecretStr
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from sayso.core.json.exact import Number, fits_a_float, number_of

KeyPath = tuple[str | int, ...]
"""The keys and indexes that lead to a value nested in JSON."""

SECRET_TYPES = (Secret, SecretStr, SecretBytes)
_SCALARS = (str, int, float, Number, bool, type(None))
_LARGEST_EXACT = 2**53
_LARGEST_EXPONENT = 999


def plain(value: Any, sent: Any = None) -> Any:
    """Turn a value into JSON that is the same in every process, with secrets revealed.

    `sent` is the JSON that the value was validated from. It supplies the inputs that no field
    stores, such as an `InitVar`.
    """
    if type(value := unwrapped(value)) in _SCALARS:
        return value
    members = members_of(value)
    if isinstance(members, dict):
        given = sent if isinstance(sent, dict) else {}
        own = {key: plain(item, given.get(key)) for key, item in members.items()}
        return own | _unstored_inputs(value, given)
    if isinstance(members, list):
        return list(map(plain, members, _aligned(sent, members)))
    return _number(value, sent) if isinstance(value, Decimal) else to_jsonable_python(value)


def parts_of(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yield a value and everything inside it, each with its path."""
    yield path, value
    members = members_of(unwrapped(value)) or []
    for key, item in members.items() if isinstance(members, dict) else enumerate(members):
        yield from parts_of(item, (*path, key))


def omitted(value: Any, sent: Any, path: KeyPath = ()) -> Iterator[KeyPath]:
    """Yield the path of each field that holds a default, because `sent` left it out."""
    members = members_of(value := unwrapped(value))
    if isinstance(members, list):
        for index, pair in enumerate(zip(members, _aligned(sent, members), strict=True)):
            yield from omitted(*pair, (*path, index))
    elif members:
        given = sent if isinstance(sent, dict) else {}
        left_out = _left_out(value, members, sent)
        for key, item in members.items():
            if key in left_out:
                yield (*path, key)
            yield from omitted(item, given.get(key), (*path, key))


def outermost(paths: Iterable[KeyPath]) -> tuple[str, ...]:
    """Write paths with dots, leaving out any path that lies inside an earlier path."""
    kept: list[KeyPath] = []
    for path in paths:
        if not kept or path[: len(kept[-1])] != kept[-1]:
            kept.append(path)
    return tuple(map(dotted, kept))


def dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def key_of(name: str, field: FieldInfo | None) -> str:
    """Return the key under which a field appears in the schema."""
    alias = field.validation_alias if field else None
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return next((choice for choice in choices if isinstance(choice, str)), name)


def unwrapped(value: Any) -> Any:
    """Return what a secret, an enum or a root model holds."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, SECRET_TYPES):
        return unwrapped(value.get_secret_value())
    if isinstance(value, Enum):
        return unwrapped(value.value)
    return unwrapped(value.root) if isinstance(value, RootModel) else value


def members_of(value: Any) -> dict[str, Any] | list[Any] | None:
    """Return what a container holds, under the keys or in the order of its JSON."""
    if type(value) in _SCALARS:
        return None
    if isinstance(value, BaseModel):
        fields = type(value).model_fields.items()
        own = {key_of(name, field): getattr(value, name) for name, field in fields}
        return {**(value.model_extra or {}), **own}
    if dataclasses.is_dataclass(value):
        known = getattr(value, "__pydantic_fields__", {})
        names = [field.name for field in dataclasses.fields(value) if field.init]
        return {key_of(name, known.get(name)): getattr(value, name) for name in names}
    if isinstance(value, Mapping):
        return {_as_key(plain(key)): item for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(value, key=lambda item: json.dumps(plain(item)))
    return list(value) if isinstance(value, list | tuple | deque) else None


def _aligned(sent: Any, members: list[Any]) -> list[Any]:
    return sent if isinstance(sent, list) and len(sent) == len(members) else [None] * len(members)


def _unstored_inputs(value: Any, sent: dict[str, Any]) -> dict[str, Any]:
    """Return what was sent for an `InitVar`, or for a validator to put in a private attribute."""
    if isinstance(value, BaseModel) and value.__pydantic_private__:
        fields = type(value).model_fields.items()
        known = {key for name, field in fields for key in (name, key_of(name, field))}
        return {k: v for k, v in sent.items() if k not in {*known, *(value.model_extra or ())}}
    if dataclasses.is_dataclass(value):
        unkept = value.__dataclass_fields__.keys() - {
            each.name for each in dataclasses.fields(value)
        }
        return {key: item for key, item in sent.items() if key in unkept}
    return {}


def _left_out(value: Any, members: dict[str, Any], sent: Any) -> set[str]:
    if isinstance(value, BaseModel):
        fields, given = type(value).model_fields.items(), value.model_fields_set
        return {key_of(name, field) for name, field in fields if name not in given}
    # Only a Pydantic model records which fields were set. For other types compare the keys, unless
    # an alias has renamed some.
    comparable = isinstance(sent, dict) and sent.keys() <= {
        *members,
        *_unstored_inputs(value, sent),
    }
    return members.keys() - sent.keys() if comparable else set()


def _number(value: Decimal, sent: Any) -> int | float | str:
    """Give a `Decimal` as a number, so that a rule can say `args.amount > 100`.

    A value that was sent as text stays text if it has more digits than a float holds, since many
    JSON readers would round it.
    """
    if not value.is_finite():
        return float("nan")
    # Keep a value with a huge exponent as a number, so that `check_shape` refuses it.
    if abs(value.adjusted()) > _LARGEST_EXPONENT:
        return Number(str(value))
    if isinstance(sent, Number) or (value.copy_abs() < _LARGEST_EXACT and fits_a_float(value)):
        return number_of(value)
    return str(value)


def _as_key(key: Any) -> str:
    return key if isinstance(key, str) else json.dumps(key)
