"""Reading a call's arguments with a Pydantic validator, or against a JSON Schema alone."""

from collections.abc import Callable, Collection
from typing import Any

from pydantic import ValidationError

from sayso.core.arguments.canonical import SECRET_TYPES, parts_of, plain
from sayso.core.arguments.rebuilding import Reading
from sayso.core.arguments.shapes import Shape
from sayso.core.base import JsonObject, faults_of
from sayso.core.calls.mcp_tools import ListedTool
from sayso.core.errors import Fault, Invalid
from sayso.core.limits import check_json
from sayso.core.masking.masks import mask, scrub
from sayso.core.wording.text import shorten, well_formed


def by_validator(
    validate: Callable[[JsonObject], Any],
    raw: Any,
    secret: Collection[str] = (),
    public: Collection[str] = (),
) -> Reading:
    """Validate what was sent, or raise `Invalid`. `validate` gives the values by JSON key."""
    if not isinstance(raw, dict):
        raise Invalid("The arguments must be one JSON object.")
    check_json(raw)
    try:
        values = validate(raw)
        arguments = plain(values, raw)
    except ValidationError as error:
        # A validator's own message may quote the value.
        secrets, faults = mask(raw, secret, public)[1], []
        for fault in faults_of(error)[:200]:
            texts = (well_formed(scrub(text, secrets)) for text in (fault.field, fault.message))
            faults.append(Fault(fault.kind, *texts))
        raise Invalid(shorten("; ".join(map(str, faults)), 2000), faults=faults) from None
    except (Exception, SystemExit) as error:
        raise Invalid(f"Checking the arguments failed with {type(error).__name__}.") from error
    check_json(arguments)
    return Reading(raw, values, arguments)


def by_schema(tool: str, schema: JsonObject, raw: JsonObject) -> Reading:
    """Check what was sent against a schema, or raise `Invalid`.

    The reading's value has the schema's defaults, for policy and reviewers. Give the tool its
    `sent`, since a tool may treat a default that is sent as a change to make.
    """
    check_json(raw)
    listed = ListedTool({"name": tool, "inputSchema": schema})
    if fault := listed.fault(sent := listed.parsed(raw)):
        raise Invalid(fault)
    whole = Shape.of(schema).filled(sent, nulls=True)
    return Reading(sent, whole, whole)


def secret_keys_in(reading: Reading) -> set[str]:
    """Return the keys whose values have a secret type, such as `SecretStr`."""
    typed = (path for path, part in parts_of(reading.value) if isinstance(part, SECRET_TYPES))
    return {[key for key in path if isinstance(key, str)][-1] for path in typed}
