"""Validating one section of a config, and reporting each of Pydantic's errors with its line."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pkgutil import resolve_name
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from sayso.config.source import Place, Source
from sayso.core.wording.text import did_you_mean, nearest

M = TypeVar("M", bound=BaseModel)

MAPPING = "It must be a mapping of keys to values, like {key: value}."
_WORDING = {
    "dict_type": MAPPING,
    "model_type": MAPPING,
    "list_type": "It must be a list, like [a, b].",
    "tuple_type": "It must be a list, like [a, b].",
    "string_type": "It must be text. If it looks like a number, a boolean or a list, quote it.",
    "bool_type": "It must be true or false.",
    "bool_parsing": "It must be true or false.",
    "missing": "This key is required.",
}


def validate(
    model: type[M],
    data: Any,
    place: Place,
    source: Source,
    keys: Mapping[str, str] | None = None,
    context: Mapping[str, Any] | None = None,
) -> M | None:
    """Validate `data` as `model`, or record its faults in `source` and return None.

    `keys` maps a field's name to its key in the file, where the two differ.
    """
    try:
        return model.model_validate(data, context=context)
    except ValidationError as error:
        faults = error.errors(include_url=False)
    misspelt = {
        (*fault["loc"][:-1], nearest(str(fault["loc"][-1]), _keys_at(model, fault["loc"][:-1])))
        for fault in faults
        if fault["type"] == "extra_forbidden"
    }
    for fault in faults:
        path = fault["loc"]
        if fault["type"] == "missing" and path in misspelt:
            continue
        if fault["type"] == "extra_forbidden":
            message = unknown_key(str(path[-1]), _keys_at(model, path[:-1]))
        else:
            message = _wording(fault)
        path = path if fault["type"] == "missing" else _as_written(path, data)
        renamed = [(keys or {}).get(str(part), part) for part in path]
        source.fault((*place, *renamed), message)
    return None


def unknown_key(key: str, known: Iterable[str]) -> str:
    known = list(known)
    if ":" in key:
        return "Unknown key. Put a space after the colon."
    listed = f" The keys here are: {', '.join(known)}." if known else ""
    return "Unknown key." + (did_you_mean(key, known) or listed)


def _wording(fault: Any) -> str:
    if fault["input"] is None and fault["type"].endswith("_type"):
        return "It has no value; give it one, or leave the key out."
    if fault["type"] == "literal_error":
        expected = fault["ctx"]["expected"]
        hint = did_you_mean(str(fault["input"]), re.findall(r"'([^']*)'", expected))
        return f"It must be {expected}.{hint}"
    text = _WORDING.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
    text = re.sub(r"^(Input|String|Value) should", "It must", text)
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")


def _as_written(path: Place, data: Any) -> Place:
    """Reduce the path of a Pydantic error to the keys and indexes that are really in the file.

    Pydantic adds the name of a union's member, and the index 0 where a single value stood for a
    list.
    """
    kept = []
    for part in path:
        indexed = isinstance(data, list) and isinstance(part, int)
        if indexed or (isinstance(data, dict) and part in data):
            data = data[part]
            kept.append(part)
    return tuple(kept)


def _keys_at(model: type[BaseModel], path: Place) -> list[str]:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    for index, part in enumerate(path):
        if isinstance(part, str) and part in fields:
            inner = next(_models_in(fields[part].annotation), None)
            return _keys_at(inner, path[index + 1 :]) if inner else []
    return list(fields)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def build(registry: str, entry: Any, place: Place, source: Source, **options: Any) -> Any:
    """Build a channel or a decider, using the class that `registry` has for the entry's `type`.

    If the entry is invalid, record its faults in `source` and return None.
    """
    if not isinstance(entry, dict):
        return source.fault(place, MAPPING)
    types: Mapping[str, str] = resolve_name(registry)
    fields = dict(entry)
    kind = fields.pop("type", None)
    if isinstance(kind, str) and kind in types:
        return validate(resolve_name(types[kind]), fields, place, source, **options)
    lead = "This key is required. It must be" if kind is None else "It must be"
    hint = did_you_mean(kind, types) if isinstance(kind, str) and kind else ""
    return source.fault((*place, "type"), f"{lead} one of: {', '.join(types)}.{hint}")
