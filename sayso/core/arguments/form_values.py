"""Checking the answer to a form against its JSON Schema, and naming the field of each fault."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic_core import SchemaValidator, ValidationError

from sayso.core.arguments.fields import NEEDED
from sayso.core.arguments.schemas import Schema
from sayso.core.arguments.shapes import Shape
from sayso.core.base import JsonObject, member_of
from sayso.core.errors import Fault, Invalid
from sayso.core.json.strict import parse_json
from sayso.core.limits import MAX_OBSERVATION_CHARS, check_shape
from sayso.core.wording.text import as_text, did_you_mean

_MOST_FAULTS = 20
_ADD_FIELDS = {"patternProperties", "allOf", "anyOf", "oneOf", "then"}
# JSON Schema does not check `format`. These formats are checked here, since people often mistype
# them. Each has the Pydantic type that checks it, and the words for its error.
_FORMATS: dict[str, tuple[Any, str]] = {
    "date": ("date", "a date, such as 2027-01-31"),
    "date-time": ("datetime", "a date and time, such as 2027-01-31T09:30:00Z"),
    "time": ("time", "a time, such as 09:30"),
    "duration": ("timedelta", "a duration, such as PT90M"),
    "uuid": ("uuid", "a UUID"),
    "uri": ("url", "a URL"),
}


def check_answer(form: JsonObject, answer: str) -> JsonObject:
    """Return the answer with the form's defaults, or raise `Invalid` if it does not fit.

    The defaults are stored with the answer, so that the record shows what the tool gets.
    """
    try:
        check_shape(value := parse_json(answer, "The answer"), "The answer")
    except Invalid:
        value = None
    if not isinstance(value, dict):
        names = ", ".join(form["properties"])
        message = f"This question is a form. Send a JSON object with its fields: {names}."
        raise Invalid.of(Fault("form", "value", message), code="invalid")
    if found := faults(form, value):
        raise Invalid.of(*found, code="invalid")
    complete: JsonObject = Shape.of(form).filled(value, nulls=False)
    # A default need not fit its own schema.
    is_unfit = len(as_text(complete)) > MAX_OBSERVATION_CHARS or faults(form, complete)
    return value if is_unfit else complete


def faults(form: JsonObject, value: JsonObject) -> list[Fault]:
    found = {fault.field: fault for fault in _plain_faults(value, form, form, "")}
    for fault in Schema("the form", form).faults(value, _MOST_FAULTS, whole="value"):
        if not (found and fault.kind in ("missing", "additionalProperties")):
            found.setdefault(fault.field, fault)
    return list(found.values())[:_MOST_FAULTS]


def _plain_faults(value: Any, schema: Any, root: JsonObject, place: str) -> Iterator[Fault]:
    """Find what is missing, unknown or of the wrong format."""
    about = Shape.of(schema, root).schema
    if isinstance(value, str) and (known := _FORMATS.get(member_of(about, "format", str))):
        try:
            SchemaValidator({"type": known[0]}).validate_json(json.dumps(value), strict=True)
        except ValidationError:
            yield Fault("format", place, f"Write {known[1]}.")
    prefix = f"{place}." if place else ""
    for index, item in enumerate(value if isinstance(value, list) else ()):
        yield from _plain_faults(item, about.get("items"), root, f"{prefix}{index}")
    if isinstance(value, dict) and (fields := member_of(about, "properties")):
        for key in member_of(about, "required", list):
            if isinstance(key, str) and key not in value:
                yield Fault("missing", prefix + key, NEEDED)
        # A misspelt optional field would otherwise be dropped silently.
        is_open = about.get("additionalProperties") or about.keys() & _ADD_FIELDS
        for key, item in value.items():
            if key in fields:
                yield from _plain_faults(item, fields[key], root, prefix + key)
            elif not is_open:
                message = f"The form has no such field.{did_you_mean(key[:100], fields)}"
                yield Fault("extra_forbidden", prefix + key[:100], message)
