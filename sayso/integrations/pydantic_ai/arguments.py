"""A tool's arguments: as Pydantic AI holds them, and as the JSON that policy and reviewers get."""

import copy
from abc import ABC, abstractmethod
from typing import Any

from pydantic import ValidationError
from pydantic_ai import RunContext
from pydantic_ai.toolsets import ToolsetTool

from sayso.core.arguments.canonical import SECRET_TYPES, parts_of, plain
from sayso.core.arguments.rebuilding import Reading
from sayso.core.arguments.shapes import Shape
from sayso.core.base import JsonObject, faults_of, member_of
from sayso.core.calls.mcp_tools import ListedTool
from sayso.core.errors import Invalid
from sayso.core.json.exact import write_json
from sayso.core.limits import check_json
from sayso.core.masking.secret_schemas import password_keys


class Arguments(ABC):
    """Converts the arguments of one tool. Its methods raise `Invalid` or `TooLarge`."""

    def __init__(self, tool: ToolsetTool[Any]) -> None:
        self.schema: JsonObject = tool.tool_def.parameters_json_schema

    @abstractmethod
    def given(self, arguments: dict[str, Any], sent: JsonObject) -> Reading:
        """Read the arguments that Pydantic AI has made from what the model `sent`."""

    @abstractmethod
    def read(self, sent: JsonObject) -> Reading:
        """Validate JSON as if the model had sent it."""

    @abstractmethod
    def for_tool(self, reading: Reading) -> dict[str, Any]:
        """Return the arguments as Pydantic AI passes them to a toolset."""

    def secret_keys(self, reading: Reading) -> set[str]:
        """Return the keys whose type or schema says that they hold a secret."""
        typed = (path for path, part in parts_of(reading.value) if isinstance(part, SECRET_TYPES))
        keys = {[key for key in path if isinstance(key, str)][-1] for path in typed}
        return keys | password_keys(reading.canonical, self.schema)

    def schema_for_edits(self, shown: JsonObject) -> JsonObject:
        """Return the schema with its defaults required.

        If an edit could drop an argument, the tool would get a default that policy never judged.
        """
        schema = copy.deepcopy(self.schema)
        for node in (schema, *member_of(schema, "$defs").values()):
            if isinstance(node, dict) and (fields := member_of(node, "properties")):
                keys = [key for key in fields if "default" in member_of(fields, key)]
                keys += filter(fields.__contains__, shown) if node is schema else ()
                node["required"] = [*dict.fromkeys([*member_of(node, "required", list), *keys])]
        return schema


def arguments_of(tool: ToolsetTool[Any], ctx: RunContext[Any]) -> Arguments:
    """`tool` must be as its own toolset made it, before a `CombinedToolset` copied it."""
    function = getattr(getattr(tool, "call_func", None), "__self__", None)
    # A tool that was made by `Tool.from_schema` is a function with no parameters of its own.
    if function and (function.parameter_fields or function.single_arg_name):
        return _OfFunction(tool, function, ctx.validation_context)
    return _OfSchema(tool)


class _OfFunction(Arguments):
    """For a function with typed parameters. `function` is Pydantic AI's `FunctionSchema`."""

    def __init__(self, tool: ToolsetTool[Any], function: Any, context: Any) -> None:
        super().__init__(tool)
        self._validator, self._context = tool.args_validator, context
        # The schema of a function that takes one model has that model's fields at its top.
        self._only: str | None = function.single_arg_name
        self._names: dict[str, str] = function.parameter_names

    def given(self, arguments: dict[str, Any], sent: JsonObject) -> Reading:
        aliases = {name: alias for alias, name in self._names.items()}
        by_key = {aliases.get(name, name): value for name, value in arguments.items()}
        value = arguments[self._only] if self._only else by_key
        check_json(canonical := plain(value, sent))
        return Reading(sent, value, canonical)

    def read(self, sent: JsonObject) -> Reading:
        try:
            arguments = self._validator.validate_json(write_json(sent), context=self._context)
        except ValidationError as error:
            raise Invalid.of(*faults_of(error)) from None
        return self.given(arguments, sent)

    def for_tool(self, reading: Reading) -> dict[str, Any]:
        if self._only:
            return {self._only: reading.value}
        return {self._names.get(key, key): value for key, value in reading.value.items()}


class _OfSchema(Arguments):
    """For a tool of which workflow code has only a JSON Schema, such as an MCP tool.

    Pydantic AI checks nothing of such a call, so a rule could be given "500" where the tool reads
    500. The schema's defaults are shown to reviewers, and left for the tool to fill in.
    """

    def __init__(self, tool: ToolsetTool[Any]) -> None:
        super().__init__(tool)
        self._listed = ListedTool({"name": tool.tool_def.name, "inputSchema": self.schema})

    def given(self, arguments: dict[str, Any], sent: JsonObject) -> Reading:
        return self.read(plain(arguments))

    def read(self, sent: JsonObject) -> Reading:
        check_json(sent)
        if fault := self._listed.fault(sent := self._listed.parsed(sent)):
            raise Invalid(fault)
        whole = _with_defaults(sent, Shape.of(self.schema))
        return Reading(sent, whole, whole)

    def for_tool(self, reading: Reading) -> dict[str, Any]:
        return dict(reading.sent)


def _with_defaults(value: Any, shape: Shape) -> Any:
    shape = shape.narrowed(value)
    if isinstance(value, list):
        return [_with_defaults(item, shape.item(at)) for at, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    given = {key: _with_defaults(v, shape.member(key)) for key, v in value.items()}
    members = ((key, shape.member(key).schema) for key in shape.properties if key not in value)
    return given | {key: member["default"] for key, member in members if "default" in member}
