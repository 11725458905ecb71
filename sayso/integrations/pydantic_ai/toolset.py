"""The toolset that goes around all of an agent's others, and so sees each call as it will run."""

from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import FunctionToolset, ToolsetTool, WrapperToolset

from sayso.integrations.pydantic_ai.calls import GatedCall, leaves_of
from sayso.integrations.pydantic_ai.options import Options

model_call: ContextVar[ToolCallPart] = ContextVar("model_call")
"""The call as the model wrote it. A toolset is given only the validated arguments."""
_MARK = "sayso_gated"


def is_gated(tool: ToolDefinition) -> bool:
    return _MARK in (tool.metadata or ())


@dataclass
class GatedToolset(WrapperToolset[Any]):
    options: Options

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        if ctx.run_step <= 1:
            self._check_names([tool.tool_def for tool in tools.values()])
        return {
            name: replace(tool, tool_def=_marked(tool.tool_def)) for name, tool in tools.items()
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        call = GatedCall(self.options, self.wrapped, name, ctx, tool)
        return await call.make(tool_args, model_call.get())

    def _check_names(self, offered: list[ToolDefinition]) -> None:
        """Check the gate's names, unless the agent may have tools that are not known yet."""
        leaves = leaves_of(self.wrapped)
        functions = [leaf for leaf in leaves if isinstance(leaf, FunctionToolset)]
        if len(functions) < len(leaves):
            return
        defined = [tool.tool_def for leaf in functions for tool in leaf.tools.values()]
        is_renamed = not {tool.name for tool in offered} <= {tool.name for tool in defined}
        # A tool that is hidden at this step may come later, under a name that a wrapper gives it.
        if len(offered) == len(defined) or not is_renamed:
            self.options.check_names(offered if is_renamed else defined)


def _marked(tool: ToolDefinition) -> ToolDefinition:
    if tool.kind == "external":
        raise UserError(
            f"The tool {tool.name!r} is external, so it runs where Sayso cannot gate it. Make it a "
            "function tool."
        )
    return replace(tool, metadata={**(tool.metadata or {}), _MARK: True})
