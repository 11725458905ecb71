"""Converting a gated function's arguments to JSON, for policy and reviewers.

The JSON has the values that the function really gets, whatever a class's serializers would make of
them. Unlike in a tool's canonical arguments, a `Decimal` is text, keys are serialization aliases,
and computed fields are included. Users' rules and the ids of waiting requests depend on this shape.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, RootModel, TypeAdapter

from sayso.core.arguments.canonical import SECRET_TYPES, members_of, plain, unwrapped

_ANY: TypeAdapter[Any] = TypeAdapter(Any)


def as_json(value: Any, key: str, secret: set[str], above: tuple[int, ...] = ()) -> Any:
    """Turn the value under `key` into JSON, and add each key that holds a secret to `secret`.

    Raises `ValueError` if the value has no JSON form. `above` has the ids of the enclosing objects,
    to detect a cycle.
    """
    if id(value) in above or isinstance(value, Iterator):
        raise ValueError("it holds itself, or reading it would use it up")
    above = (*above, id(value))
    if isinstance(value, RootModel):
        try:
            return as_json(value.root, key, secret, above)
        except ValueError:
            return as_json(value.model_dump(), key, secret, above)
    if isinstance(value, SECRET_TYPES):
        secret.add(key)
    if isinstance(value := unwrapped(value), BaseModel) or dataclasses.is_dataclass(value):
        return _record(value, secret, above)
    members = members_of(_without_secret_keys(value) if isinstance(value, Mapping) else value)
    if isinstance(members, list):
        return [as_json(item, key, secret, above) for item in members]
    if isinstance(members, dict):
        if len(members) < len(value):
            raise ValueError("two of its keys are the same in JSON")
        return {name: as_json(item, name, secret, above) for name, item in members.items()}
    return str(value) if isinstance(value, Decimal) else plain(value)


def field_names(record: Any) -> dict[str, str]:
    """Map each key of a model's or a dataclass's JSON to the name of its attribute."""
    known = getattr(record, "__pydantic_fields__", {})
    if isinstance(record, BaseModel):
        names = [*(record.model_extra or ()), *known]
    else:
        names = [each.name for each in dataclasses.fields(record) if hasattr(record, each.name)]
    keys = {getattr(known.get(name), "serialization_alias", None) or name: name for name in names}
    if len(keys) < len(names):
        raise ValueError("two of its keys are the same in JSON")
    return keys


def _record(record: Any, secret: set[str], above: tuple[int, ...]) -> dict[str, Any]:
    """Convert a model or dataclass. Use its serializers only for a field with no JSON form."""
    converted, computed = {}, getattr(type(record), "__pydantic_decorators__", None)
    extra = getattr(record, "model_extra", None) or {}
    derived = {
        each.info.alias or name: name
        for name, each in (computed.computed_fields if computed else {}).items()
    }
    for key, name in (derived | field_names(record)).items():
        item = extra[name] if name in extra else getattr(record, name)
        try:
            converted[key] = as_json(item, key, secret, above)
        except ValueError:
            dumped = _ANY.dump_python(record, include={name}, by_alias=False)
            # An empty dump means that the class excludes the field, such as a connection.
            if dumped != {}:
                own = dumped.get(name, dumped) if isinstance(dumped, dict) else dumped
                converted[key] = as_json(own, key, secret, above)
    return converted


def _without_secret_keys(value: Mapping[Any, Any]) -> dict[Any, Any]:
    """Replace each dict key that is a secret with asterisks, since masking covers only values."""
    return {str(k) if isinstance(k, SECRET_TYPES) else k: item for k, item in value.items()}
