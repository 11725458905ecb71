"""The capability, which puts the gate around an agent's tools and refuses those outside it."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.durable_exec.temporal import TemporalDurability
from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.toolsets import AbstractToolset
from temporalio import workflow

from sayso.agents.tools.foreign import run_by_provider
from sayso.agents.tools.of_pydantic_ai import (
    added_by_wrapper,
    kinds_run_by_provider,
    only_finds_tools,
)
from sayso.core.wire.names import DEFAULT_TASK_QUEUE
from sayso.integrations.pydantic_ai.options import Context, Options, Person, names_in
from sayso.integrations.pydantic_ai.toolset import GatedToolset, is_gated, model_call


@dataclass(init=False)
class Gate(AbstractCapability[Any]):
    """Makes each tool call of an agent wait for Sayso's policy or reviewers, in your own workflow.

    Put it beside `TemporalDurability` in the agent's `capabilities`. An approved call runs with any
    edits, and its outcome is reported to Sayso. The model is told of an edit, a refusal or a
    failure. A tool that cannot be gated raises `UserError`.

    read_only: the tools that change nothing. Policy allows them unless a rule says otherwise.
    idempotent: the tools whose effect is safe to repeat. Temporal retries these and the read-only
        tools as it would without the gate, and gives every other tool one attempt.
    secret: the names of arguments to mask, in any tool.
    agent: the agent's name for rules. By default, its own `name`.
    on_behalf_of, context: as for `sayso.Client.request_approval`. Each may also be a function of
        the `RunContext`.
    timeout: how long a request waits for people, if the config does not say.
    task_queue: the task queue of Sayso's workers.
    """

    options: Options

    def __init__(
        self,
        *,
        read_only: Iterable[str] = (),
        idempotent: Iterable[str] = (),
        secret: Iterable[str] = (),
        agent: str | None = None,
        on_behalf_of: Person = None,
        context: Context = None,
        timeout: timedelta | float | str | None = None,
        task_queue: str = DEFAULT_TASK_QUEUE,
    ) -> None:
        names = names_in(read_only), names_in(idempotent), names_in(secret)
        self.options = Options(*names, agent, on_behalf_of, context, timeout, task_queue)

    def get_ordering(self) -> CapabilityOrdering:
        """Go inside the other capabilities, so that none can change a call once it is approved."""
        durability = [TemporalDurability]
        return CapabilityOrdering(position="innermost", wraps=durability, requires=durability)

    def for_agent(self, agent: AbstractAgent[Any, Any]) -> AbstractCapability[Any]:
        _refuse_native(agent.root_capability.get_native_tools())
        return self

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return GatedToolset(toolset, self.options)

    async def before_run(self, ctx: RunContext[Any]) -> None:
        if not workflow.in_workflow():
            raise UserError(
                "This agent has Sayso's `Gate`, so it can run only in a Temporal workflow. To run "
                "an agent without a workflow of your own, use `sayso.adopt`."
            )

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Look at the tools as the model will get them, since a run can add to the agent's."""
        offered = request_context.model_request_parameters
        _refuse_native(offered.native_tools)
        for tool in offered.function_tools:
            if not (is_gated(tool) or only_finds_tools(tool)):
                raise UserError(added_by_wrapper(tool.name))
        return request_context

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, args: Any, handler: Any, **others: Any
    ) -> Any:
        token = model_call.set(call)
        try:
            return await handler(args)
        finally:
            model_call.reset(token)


def _refuse_native(tools: Iterable[Any]) -> None:
    for kind in kinds_run_by_provider(tools):
        raise UserError(run_by_provider(kind))
