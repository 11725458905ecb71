"""Forms: questions whose answer is a JSON object of a stated shape."""

import json
from typing import Any

from pydantic import TypeAdapter, ValidationError

from sayso.core.arguments.decimals import validate_exactly
from sayso.core.base import JsonObject, faults_of, jsonable
from sayso.core.errors import Fault, Invalid, TooLarge
from sayso.core.json.exact import read_json
from sayso.core.limits import MAX_FORM_BYTES, check_json
from sayso.core.masking.secret_schemas import is_secret

Form = type | JsonObject
"""A Pydantic model, a dataclass or a TypedDict, or a JSON Schema."""


def schema_of(form: Any) -> JsonObject:
    """Return a form's JSON Schema. Raises `ValueError` if people could not fill it in.

    A form may have no secret field, because the inbox shows each field as it is typed, and the
    ledger stores the answer.
    """
    if not isinstance(form, type | dict):
        raise ValueError(f"a form is a model's class or a JSON Schema, not a {type(form).__name__}")
    try:
        given = form if isinstance(form, dict) else TypeAdapter(form).json_schema()
        schema: JsonObject = json.loads(json.dumps(given))
    except Exception as error:
        name = getattr(form, "__name__", "that was given")
        raise ValueError(f"JSON Schema cannot express the form {name}: {why(error)}") from None
    if isinstance(form, type) and "$ref" in schema:  # A model that refers to itself.
        schema |= schema["$defs"][schema.pop("$ref").rpartition("/")[2]]
    try:
        check_json(schema, "the form", MAX_FORM_BYTES)
    except (Invalid, TooLarge) as error:
        raise ValueError(str(error).rstrip(".")) from None
    if not (isinstance(schema.get("properties"), dict) and schema["properties"]):
        raise ValueError("a form must be an object with at least one field, under `properties`")
    if _asks_for_a_secret(schema):
        raise ValueError("a form cannot ask for a secret, since its answer goes on the record")
    return schema


def check_kind(choices: Any, multiple: bool, form: Any) -> None:
    """Refuse a question whose options do not go together."""
    if multiple and not choices:
        raise ValueError("`multiple` needs `choices`")
    if form is not None and choices:
        raise ValueError("give `form` or `choices`, not both")


def why(error: Exception) -> str:
    """Return the first sentence of an error. Pydantic's errors about types are long."""
    return str(error).split(". ")[0].partition("\n")[0].rstrip(".")


def plain(value: Any) -> Any:
    """Turn a filled-in model, or a dict that holds dates and the like, into JSON."""
    try:
        return jsonable(value)
    except ValueError as error:
        raise Invalid(f"value: {why(error)}.") from None


def filled_in(form: type, answer: str) -> Any:
    """Validate an answer as the class, with its own validators. Raises `Invalid`."""
    try:
        return validate_exactly(TypeAdapter(form), read_json(answer))
    except ValidationError as error:
        faults = (Fault(f.kind, f.field or "value", f.message) for f in faults_of(error)[:20])
        raise Invalid.of(*faults) from None
    except Exception as error:
        raise Invalid(f"Checking the form failed with {type(error).__name__}.") from error


def _asks_for_a_secret(schema: Any) -> bool:
    if isinstance(schema, dict):
        return is_secret(schema) or any(map(_asks_for_a_secret, schema.values()))
    return isinstance(schema, list) and any(map(_asks_for_a_secret, schema))
