"""Checking arguments against a JSON Schema that someone else wrote.

MCP servers and external callers send schemas in any dialect, and often with mistakes. Sayso checks
the keywords that it can read, and leaves the rest to the tool, so a sloppy schema blocks no call.
`dialects` rewrites a schema into the one form that `nodes` describes, and `keywords` checks it.

A `oneOf` accepts a value that fits several options, and `default: null` makes a value nullable.
`format` and `$dynamicRef` are not checked.
"""

import functools
import operator
from collections.abc import Iterable
from typing import Any

from jsonschema import ValidationError

from sayso.core.arguments.schemas import json_text
from sayso.core.arguments.schemas.dialects import normalized
from sayso.core.arguments.schemas.keywords import first_error
from sayso.core.arguments.schemas.nodes import Node, property_names
from sayso.core.base import JsonObject
from sayso.core.errors import Fault
from sayso.core.ids import same_json
from sayso.core.masking.masks import mask, scrub


class Schema:
    def __init__(self, tool: str, schema: JsonObject) -> None:
        self._tool, self._schema = tool, schema

    def fault(self, arguments: JsonObject, before: JsonObject | None = None) -> Fault | None:
        """Return why the arguments do not fit, if they plainly do not.

        If they are an edit of `before`, a value that the edit left alone is no fault.
        """

        def is_new(error: ValidationError) -> bool:
            return not same_json(_at(before, error.path), _at(arguments, error.path))

        try:
            error = first_error(self._root, arguments, is_new)
        except RecursionError:
            return self._too_deep("")
        return _fault(error, arguments, "arguments") if error else None

    def faults(self, value: JsonObject, most: int, whole: str) -> list[Fault]:
        """Return up to `most` faults. A fault of the value as a whole gets `whole` as its field."""
        errors: list[ValidationError] = []

        def is_last(error: ValidationError) -> bool:
            errors.append(error)
            return len(errors) == most

        try:
            first_error(self._root, value, is_last)
        except RecursionError:
            return [self._too_deep(whole)]
        return [_fault(error, value, whole) for error in errors]

    def _too_deep(self, place: str) -> Fault:
        return Fault("schema", place, f"The schema of {self._tool} is too deep to check.")

    def parsed(self, arguments: JsonObject) -> JsonObject:
        """Parse the arguments that were sent as JSON text, as an MCP server would.

        Text is parsed wherever the schema accepts no string. In a top-level argument that accepts a
        string too, only lists, objects and null are parsed.

        Raises `Invalid` or `TooLarge` if the parsed value breaks the limits on all arguments.
        """
        return json_text.parsed(self._root, arguments)

    @functools.cached_property
    def names(self) -> set[str]:
        """The arguments that the schema declares."""
        return property_names(self._root)

    @functools.cached_property
    def _root(self) -> Node:
        return normalized(self._schema)


def _fault(error: ValidationError, value: JsonObject, whole: str) -> Fault:
    place = ".".join(map(str, error.path)) or whole
    # A long message is cut at its start, which quotes the value. Its end says what is wrong.
    text = scrub(error.message[-5000:], mask(value)[1][:1000])
    kind = "missing" if error.validator == "required" else str(error.validator)
    return Fault(kind, place, f"{text}." if len(text) < 400 else f"…{text[-300:]}.")


def _at(value: Any, path: Iterable[str | int]) -> Any:
    try:
        return functools.reduce(operator.getitem, path, value)
    except (LookupError, TypeError):
        return object()
