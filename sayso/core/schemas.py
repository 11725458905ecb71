"""Checking arguments against a JSON Schema that someone else wrote."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from pydantic_core import SchemaError, SchemaValidator, core_schema
from referencing import Registry
from referencing.exceptions import Unresolvable

from sayso.core.base import JsonObject
from sayso.core.errors import Fault
from sayso.core.masking import mask, scrub
from sayso.core.text import shorten


class Schema:
    def __init__(self, tool: str, schema: JsonObject) -> None:
        self._tool, self._schema = tool, schema

    def fault(self, arguments: JsonObject) -> Fault | None:
        """Return why the arguments do not fit. A schema that cannot be used fits nothing."""
        tool = self._tool
        try:
            error = best_match(self._validator.iter_errors(arguments))
        except Unresolvable as missing:
            return Fault(
                "schema",
                "",
                f"The schema of {tool} refers to {shorten(str(missing.ref), 200)!r}, which it "
                "does not hold. Sayso fetches nothing, so it cannot check the arguments.",
            )
        except Exception as broken:
            cause = shorten(str(broken).partition("\n")[0], 200)
            text = f"The schema of {tool} is broken, so no arguments can be checked: {cause}."
            return Fault("schema", "", text)
        if error is None:
            return None
        place = ".".join(map(str, error.absolute_path)) or "arguments"
        # The message starts with the value, which may be long, and ends with the fault.
        text = scrub(error.message[-5000:], mask(arguments)[1][:1000])
        kind = "missing" if error.validator == "required" else str(error.validator)
        return Fault(kind, place, f"{text}." if len(text) < 400 else f"…{text[-300:]}.")

    @functools.cached_property
    def _validator(self) -> Any:
        dialect = validators.validator_for(self._schema, default=Draft202012Validator)
        extend: Any = validators.extend
        # Without a registry of its own, jsonschema would fetch whatever a `$ref` names.
        return extend(dialect, {"pattern": _pattern})(self._schema, registry=Registry())


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matcher(pattern)(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


@functools.lru_cache(256)
def _matcher(pattern: str) -> Callable[[str], bool]:
    """Compile a pattern to match in linear time, or leave one that backtracks to the tool.

    Python's `re` can hold a process for hours on a short text.
    """
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError:
        return lambda value: True
