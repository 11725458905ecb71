"""One gated call: asking for it, making it at most once, and telling Sayso and the model."""

import inspect
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import RunContext, exceptions
from pydantic_ai.messages import ModelResponse, ToolCallPart, ToolReturn
from pydantic_ai.tools import ToolDenied
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, ChildWorkflowError

from sayso import temporal
from sayso.agents.tools.of_pydantic_ai import source_of, with_note
from sayso.core.arguments.canonical import omitted, outermost
from sayso.core.arguments.rebuilding import Reading, apply_edit, reread
from sayso.core.base import JsonObject, explain
from sayso.core.calls import outcomes
from sayso.core.calls.outcomes import CallOutcome
from sayso.core.errors import Invalid, TooLarge
from sayso.core.ids import digest, same_json
from sayso.core.limits import TASK_CHARS
from sayso.core.masking.masks import mask
from sayso.core.wire.external_outcome import Outcome
from sayso.integrations.pydantic_ai.arguments import arguments_of
from sayso.integrations.pydantic_ai.options import Options

# The types of the failure that Temporal records when a stopping worker abandons an activity.
_ABANDONED = ("WorkerShutdown", "CancelledError")
_LOST = "the tool started but did not report back. It may have had its effect."
_UNAPPROVED = "the tool asked for Pydantic AI's own approval, which it had not been given."


class GatedCall:
    """All of this is workflow code. `toolset` is the one that runs the tool, in an activity."""

    def __init__(
        self,
        options: Options,
        toolset: AbstractToolset[Any],
        name: str,
        ctx: RunContext[Any],
        tool: ToolsetTool[Any],
    ) -> None:
        self._options, self._toolset, self._name, self._ctx = options, toolset, name, ctx
        self._tool, self._source = tool, source_of(tool)
        self._arguments = arguments_of(self._source, ctx)
        self._read_only = name in options.read_only
        self._edit: Reading | None = None

    async def make(self, arguments: dict[str, Any], call: ToolCallPart) -> Any:
        try:
            proposed = self._arguments.given(arguments, call.args_as_dict())
        except (Invalid, TooLarge) as error:
            raise exceptions.ModelRetry(str(error)) from None
        self._require_stable(proposed)
        outcome = await self._ask(proposed, call)
        if outcome.has_result:
            return outcome.result
        if not outcome:
            raise exceptions.SkipToolExecution(ToolDenied(outcome.message))
        try:
            approved = await self._as_approved(proposed, outcome)
        except (Invalid, TooLarge) as error:
            whose = "a reviewer's edit is" if outcome.edited else "the approved arguments are now"
            await temporal.report(outcome, error=(why := f"{whose} invalid. {error}"), skipped=True)
            raise self._failure(outcomes.skipped(why)) from None
        self._edit = approved if outcome.edited else None
        return await self._run(outcome, self._arguments.for_tool(approved))

    def _require_stable(self, proposed: Reading) -> None:
        """Refuse a validator that changes its own output, since the activity validates again."""
        with suppress(Invalid, TooLarge):
            if not same_json(
                self._arguments.read(proposed.canonical).canonical, proposed.canonical
            ):
                raise exceptions.UserError(
                    f"The tool {self._name!r} changes its arguments each time that it validates "
                    "them, so it would not get those that were approved."
                )

    async def _ask(self, proposed: Reading, call: ToolCallPart) -> Outcome:
        options, ctx = self._options, self._ctx
        person, context = options.on_behalf_of, options.context
        person = person(ctx) if callable(person) else person
        about = {"tool": self._name, "arguments": proposed.canonical, "server": self._server()}
        terms: JsonObject = {
            "read_only": self._read_only,
            "parameters": self._arguments.schema_for_edits(proposed.canonical),
            "secret": self._secret_keys(proposed),
            "omitted": outermost(omitted(proposed.value, proposed.sent)),
            "timeout": options.timeout,
            "context": context(ctx) if callable(context) else context,
            "session": ctx.run_id,
        }
        reply = next((m for m in reversed(ctx.messages) if isinstance(m, ModelResponse)), None)
        parts = [ctx.prompt] if isinstance(ctx.prompt, str) else ctx.prompt or ()
        task = "\n".join(part for part in parts if isinstance(part, str))
        for field, text in (("task", task), ("last_words", reply and reply.text)):
            terms[field] = text[: TASK_CHARS * 10] if text else None  # Sayso masks, and then cuts.
        # The model's words are in the history. The validated arguments may differ in a replay,
        # since a default can be random, and a deploy can add one.
        identity = [self._name, digest(call.args)]
        agent = options.agent or (ctx.agent.name if ctx.agent else None)
        return await temporal.open_and_wait(
            about, terms, agent, person, options.task_queue, identity
        )

    def _server(self) -> str | None:
        """Return the id of the tool's toolset, if that is an MCP server."""
        for leaf in leaves_of(self._source.toolset):
            # By name, because `pydantic_ai.mcp` needs packages that may not be installed.
            if any(kind.__name__ == "MCPToolset" for kind in type(leaf).__mro__):
                return leaf.id
        return None

    def _secret_keys(self, reading: Reading) -> list[str]:
        return sorted(self._options.secret | self._arguments.secret_keys(reading))

    async def _as_approved(self, proposed: Reading, outcome: Outcome) -> Reading:
        """Return the approved arguments, validated as the model's own were."""
        if same_json(proposed.canonical, outcome.arguments):
            return proposed
        if not outcome.edited:  # A replay has made another default, or a deploy has added one.
            return reread(self._arguments.read, proposed.sent, outcome.arguments)
        approved = apply_edit(self._arguments.read, proposed, outcome.arguments)
        if validator := self._tool.args_validator_func:
            try:
                checked = validator(self._ctx, **self._arguments.for_tool(approved))
                if inspect.isawaitable(checked):
                    await checked
            except (exceptions.ModelRetry, exceptions.ToolFailed) as error:
                raise Invalid(error.message) from None
            except ValidationError as error:
                raise Invalid(explain(error)) from None
            except (exceptions.ApprovalRequired, exceptions.CallDeferred):
                raise Invalid("The tool's `args_validator` would not run it as edited.") from None
        return approved

    async def _run(self, outcome: Outcome, arguments: dict[str, Any]) -> Any:
        may_repeat = self._read_only or self._name in self._options.idempotent
        tool = self._tool if may_repeat else _without_retries(self._tool)
        try:
            result = await self._toolset.call_tool(self._name, arguments, self._ctx, tool)
        except (exceptions.ModelRetry, exceptions.ToolFailed) as error:
            await temporal.report(outcome, error=error.message)
            error.message = self._noted(error.message)
            raise
        except ValidationError as error:
            await temporal.report(outcome, error=explain(error))
            raise
        except exceptions.ApprovalRequired:
            await temporal.report(outcome, error=_UNAPPROVED, skipped=True)
            raise
        except (ActivityError, ChildWorkflowError) as error:
            cause = error.cause
            if not isinstance(cause, ApplicationError) or cause.type in _ABANDONED:
                await temporal.report(outcome, error=_LOST, unknown=True)
                raise self._failure(outcomes.unanswered(_LOST)) from error
            await temporal.report(outcome, error=str(cause))
            raise self._failure(outcomes.failed(str(cause), harmless=self._read_only)) from error
        value = result
        if isinstance(result, ToolReturn):
            value = [result.return_value, result.content] if result.content else result.return_value
        await temporal.report(outcome, result=value)
        return self._noted(result)

    def _failure(self, told: CallOutcome) -> exceptions.ToolFailed:
        return exceptions.ToolFailed(self._noted(told.observation))

    def _noted(self, result: Any) -> Any:
        """Put word of an edit before a result, since the model's own message is not rewritten."""
        if self._edit is None:
            return result
        masked, _ = mask(self._edit.canonical, self._secret_keys(self._edit))
        return with_note(outcomes.edit_note(masked), result)


def leaves_of(toolset: AbstractToolset[Any]) -> list[AbstractToolset[Any]]:
    leaves: list[AbstractToolset[Any]] = []
    toolset.apply(leaves.append)
    return leaves


def _without_retries(tool: ToolsetTool[Any]) -> ToolsetTool[Any]:
    """Give a tool's activity, or its child workflow, one attempt. By default there is no limit."""
    metadata = tool.tool_def.metadata or {}
    config = metadata.get("temporal")
    if config is False or (config is None and tool.tool_def.durable is False):
        return tool  # It runs as workflow code, which has no effects of its own.
    once, config = {"retry_policy": RetryPolicy(maximum_attempts=1)}, config or {}
    child = config.get("child_workflow")
    config = config | (once if child is None else {"child_workflow": child | once})
    return replace(tool, tool_def=replace(tool.tool_def, metadata=metadata | {"temporal": config}))
