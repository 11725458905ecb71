"""Applying a reviewer's edit to the Python objects that a gated function was called with.

Validating the edited JSON from scratch would mark every field as set, and lose any state that the
JSON leaves out.
"""

import dataclasses
from typing import Any

from pydantic import BaseModel, RootModel, TypeAdapter, ValidationError

from sayso.client.arguments import field_names
from sayso.core.arguments.rebuilding import old_keys, origins_of
from sayso.core.ids import same_json


def edited(value: Any, before: Any, after: Any) -> Any:
    """Apply a reviewer's edit to the Python object `value`, and return the result unvalidated.

    `before` is the JSON of `value`, and `after` is that JSON as edited. Unedited members are
    reused.
    """
    if same_json(before, after):
        return value
    if isinstance(value, RootModel):
        return edited(value.root, before, after)
    if isinstance(before, dict) and isinstance(after, dict):
        if isinstance(value, dict) and len(value) == len(before):
            own = dict(zip(before, value.values(), strict=True))
            was = old_keys(before, after)
            return {k: edited(own.get(was[k]), before.get(was[k]), v) for k, v in after.items()}
        if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
            return _edited_record(value, before, after)
    lists = isinstance(before, list) and isinstance(after, list)
    if lists and isinstance(value, list | tuple) and len(value) == len(before) > 0:
        set_fields = [len(getattr(item, "model_fields_set", ())) for item in value]
        origins = origins_of(before, after, lambda at: -set_fields[at])
        return [
            edited(value[at], before[at], item) for at, item in zip(origins, after, strict=True)
        ]
    return after


def _edited_record(value: Any, before: dict[str, Any], after: dict[str, Any]) -> Any:
    """Change a model or a dataclass, keeping its class unless the new values do not fit that."""
    fields, names = getattr(value, "__pydantic_fields__", {}), field_names(value)
    if isinstance(value, BaseModel):
        given = set(value.model_fields_set)
        # Keep values from a `default_factory` too, or validation would generate new ones.
        kept = given | {name for name, field in fields.items() if field.default_factory}
    else:
        given = kept = {field.name for field in dataclasses.fields(value) if field.init}
    data = {name: getattr(value, name) for name in kept}
    for key in before.keys() - after.keys():
        data.pop(names.get(key, key), None)
    for key, item in after.items():
        if key not in before or not same_json(before[key], item):
            given.add(name := names.get(key, key))
            data[name] = edited(getattr(value, name, None), before.get(key), item)
    try:
        made = TypeAdapter(type(value)).validate_python(data, by_name=True, by_alias=False)
    except ValidationError:
        return after
    if isinstance(made, BaseModel):
        made.model_fields_set.intersection_update(given)
    return made
