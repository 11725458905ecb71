"""A tool's arguments: as Pydantic AI holds them, and as the JSON that policy and reviewers get."""

import copy
from abc import ABC, abstractmethod
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.toolsets import ToolsetTool

from sayso.agents.tools.of_pydantic_ai import Parameters, function_schema_of
from sayso.agents.tools.reading import by_schema, by_validator, secret_keys_in
from sayso.core.arguments.canonical import plain
from sayso.core.arguments.rebuilding import Reading
from sayso.core.base import JsonObject, member_of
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
        return secret_keys_in(reading) | password_keys(reading.canonical, self.schema)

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
    parameters = Parameters.of(function_schema_of(tool), ctx.validation_context)
    return _OfFunction(tool, parameters) if parameters else _OfSchema(tool)


class _OfFunction(Arguments):
    """For a function with typed parameters."""

    def __init__(self, tool: ToolsetTool[Any], parameters: Parameters) -> None:
        super().__init__(tool)
        self._parameters = parameters

    def given(self, arguments: dict[str, Any], sent: JsonObject) -> Reading:
        return by_validator(lambda sent: self._parameters.values(arguments), sent)

    def read(self, sent: JsonObject) -> Reading:
        return by_validator(self._parameters.validate, sent)

    def for_tool(self, reading: Reading) -> dict[str, Any]:
        return self._parameters.arguments(reading.value)


class _OfSchema(Arguments):
    """For a tool of which workflow code has only a JSON Schema, such as an MCP tool.

    Pydantic AI checks nothing of such a call, so a rule could be given "500" where the tool reads
    500. The schema's defaults are shown to reviewers, and left for the tool to fill in.
    """

    def __init__(self, tool: ToolsetTool[Any]) -> None:
        super().__init__(tool)
        self._name = tool.tool_def.name

    def given(self, arguments: dict[str, Any], sent: JsonObject) -> Reading:
        return self.read(plain(arguments))

    def read(self, sent: JsonObject) -> Reading:
        return by_schema(self._name, self.schema, sent)

    def for_tool(self, reading: Reading) -> dict[str, Any]:
        return dict(reading.sent)
