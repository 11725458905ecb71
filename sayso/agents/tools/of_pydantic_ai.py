"""What adopting and `Gate` both need to know about Pydantic AI's tools."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic_ai.messages import ToolReturn
from pydantic_ai.native_tools import AbstractNativeTool
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import ToolsetTool

from sayso.agents.tools.parameters import is_plain
from sayso.core.base import JsonObject
from sayso.core.json.exact import write_json

# These only change how the provider is told of function tools, which the agent still runs itself.
_NOT_RUN_BY_PROVIDER = ("tool_search", "memory", "computer")


@dataclass(frozen=True)
class Parameters:
    """The typed parameters of a function tool. `schema` is Pydantic AI's `FunctionSchema`."""

    schema: Any
    context: Any = None
    """The run's `validation_context`."""

    @classmethod
    def of(cls, schema: Any, context: Any = None) -> Self | None:
        """Return None for an MCP tool, or one from `Tool.from_schema`, which have only JSON."""
        is_typed = schema and (schema.parameter_fields or schema.single_arg_name)
        return cls(schema, context) if is_typed else None

    @property
    def is_plain(self) -> bool:
        fields = self.schema.parameter_fields
        return bool(fields) and is_plain(list(fields.values()))

    def validate(self, raw: JsonObject) -> Any:
        return self.values(
            self.schema.validator.validate_json(write_json(raw), context=self.context)
        )

    def values(self, arguments: dict[str, Any]) -> Any:
        """Give validated arguments the shape and the keys of the tool's JSON Schema.

        The schema of a function that takes one model has that model's fields at its top.
        """
        if self.schema.single_arg_name:
            return arguments[self.schema.single_arg_name]
        aliases = {name: alias for alias, name in self.schema.parameter_names.items()}
        return {aliases.get(name, name): value for name, value in arguments.items()}

    def arguments(self, values: Any) -> dict[str, Any]:
        """Undo `values`."""
        if self.schema.single_arg_name:
            return {self.schema.single_arg_name: values}
        return {self.schema.parameter_names.get(key, key): value for key, value in values.items()}


def source_of(tool: ToolsetTool[Any]) -> ToolsetTool[Any]:
    """Return a tool as its own toolset made it, before other toolsets combined it with theirs."""
    while source := getattr(tool, "source_tool", None):
        tool = source
    return tool


def function_schema_of(tool: ToolsetTool[Any]) -> Any:
    """Return a tool's `FunctionSchema`, or None if it is no function."""
    return getattr(getattr(source_of(tool), "call_func", None), "__self__", None)


def with_note(note: str, result: Any) -> Any:
    """Put a note for the model before a tool's result, unless the note is empty."""
    if not note:
        return result
    if isinstance(result, ToolReturn):
        return replace(result, return_value=with_note(note, result.return_value))
    return f"{note}\n{result}" if isinstance(result, str) else [note, result]


def only_finds_tools(tool: ToolDefinition) -> bool:
    """Tell whether this is one of Pydantic AI's own tools for finding others, with no effect."""
    return tool.tool_kind in ("tool-search", "capability-load")


def kinds_run_by_provider(native_tools: Iterable[Any]) -> list[str]:
    """Name the native tools that a provider runs. A function that makes one is caught later."""
    kinds = (tool.kind for tool in native_tools if isinstance(tool, AbstractNativeTool))
    return [kind for kind in kinds if kind not in _NOT_RUN_BY_PROVIDER]


def added_by_wrapper(tool: str) -> str:
    return (
        f"The tool {tool!r} is added by another capability's wrapper toolset, where Sayso cannot "
        "gate it. Put it in the agent's `toolsets`."
    )
