"""A typed final answer: its schema, and its validation."""

import re
from typing import Any

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from sayso.agents.tools.parameters import Untitled
from sayso.core.arguments.decimals import validate_exactly
from sayso.core.arguments.forms import why
from sayso.core.base import JsonObject, faults_of
from sayso.core.errors import ConfigError, Invalid
from sayso.core.json.strict import parse_json
from sayso.core.limits import check_json

# These are the names that Pydantic AI uses, so models are familiar with them.
ANSWER_TOOL = "final_result"
_WRAPPER = "response"
TOO_EARLY = (
    "Not taken: give your answer once and by itself, when the other calls have their results."
)
_FENCE = re.compile(r"```\w*\s*(.*?)\s*```", re.DOTALL)


class OutputType:
    """An agent's `output_type`: the schema that the model is given, and the answer's validator.

    Providers accept only an object's schema, so any other type is asked for under the key
    `response`. The model answers by calling `final_result`, or in the provider's own JSON mode
    where Pydantic AI prefers that.
    """

    def __init__(self, owner: str, kind: Any) -> None:
        try:
            if isinstance(kind, list | tuple | str):
                raise TypeError("give one type, such as Receipt or Receipt | Refusal")
            self._adapter: TypeAdapter[Any] = TypeAdapter(kind)
            self.schema: JsonObject = self._adapter.json_schema(schema_generator=Untitled)
            self._wrapped = "properties" not in self.schema
            if self._wrapped:
                self._adapter = TypeAdapter(TypedDict("Answer", {_WRAPPER: kind}))  # type: ignore[operator]
                self.schema = self._adapter.json_schema(schema_generator=Untitled)
        except Exception as error:
            raise ConfigError(
                f"{owner}: JSON Schema cannot express its `output_type`: {why(error)}. "
                "Use plain types, dataclasses or Pydantic models."
            ) from error

    def read(self, given: JsonObject | str) -> Any:
        """Validate a call's arguments, or a reply's text, into JSON. Raises `Invalid`."""
        value: Any = given
        if isinstance(given, str):
            fenced = _FENCE.fullmatch(given.strip())
            value = parse_json(fenced[1] if fenced else given, "The answer")
            if self._wrapped and not (isinstance(value, dict) and value.keys() == {_WRAPPER}):
                value = {_WRAPPER: value}
        check_json(value, "The answer")
        try:
            valid = validate_exactly(self._adapter, value)
            result = self._adapter.dump_python(valid, mode="json", by_alias=True)
        except ValidationError as error:
            raise Invalid.of(*faults_of(error)[:20]) from None
        except Exception as error:
            raise Invalid(f"Checking the answer failed with {type(error).__name__}.") from error
        check_json(result, "The answer")
        return result[_WRAPPER] if self._wrapped else result
