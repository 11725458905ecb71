"""Pydantic AI. The hook is a toolset around all the others, and the state is the messages.

An agent that a tool delegates to has no saved state of its own. The tool starts again after each
wait, and that agent is given its recorded replies in place of new ones.
"""

import inspect
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from anyio.to_thread import current_default_thread_limiter
from pydantic import TypeAdapter
from pydantic_ai import Agent, RunContext, UsageLimits, exceptions, output
from pydantic_ai.agent import WrapperAgent
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelResponse,
    ToolCallPart,
    ToolReturn,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tools import DeferredToolRequests, DeferredToolResults, ToolDefinition
from pydantic_ai.toolsets import (
    AbstractToolset,
    CombinedToolset,
    ExternalToolset,
    FunctionToolset,
    PrefixedToolset,
    RenamedToolset,
    ToolsetTool,
    WrapperToolset,
)
from pydantic_core import SchemaValidator, core_schema

from sayso.agents.adopted.contract import Answer, Approved, Ended, FrameworkTool, Returned
from sayso.agents.adopted.framework import Framework, hidden_agent
from sayso.agents.adopted.frameworks.pydantic_ai_models import may_stream, names_of
from sayso.agents.adopted.mentions import mentioned
from sayso.agents.adopted.messages import Message, data_url
from sayso.agents.adopted.session import Session, executing, hook
from sayso.agents.adopted.typed_values import restored, with_types
from sayso.agents.models.failures import UnusableReply
from sayso.agents.models.replies import arguments_of, usage_of, with_distinct_ids
from sayso.agents.models.streaming import streaming
from sayso.agents.outputs import TOO_EARLY
from sayso.agents.tools.base import ToolFailed
from sayso.agents.tools.foreign import run_by_provider
from sayso.agents.tools.of_pydantic_ai import (
    Parameters,
    added_by_wrapper,
    function_schema_of,
    kinds_run_by_provider,
    only_finds_tools,
    with_note,
)
from sayso.agents.user_loop import MOST_THREADS
from sayso.core.arguments.canonical import plain
from sayso.core.base import JsonObject

_ANY = SchemaValidator(core_schema.any_schema())
_RESULT = TypeAdapter(ToolReturn[Any])
_NO_LIMIT = UsageLimits(request_limit=None)  # `max_steps` is the limit.
_EXTERNAL = "The tool {!r} is external, so has no code for Sayso to run. Make it a function tool."
_UNASKED = (
    "It asks for approval of this call, which policy allowed without asking anyone. The config "
    "needs an ask rule for such calls."
)


class Adopted(Framework):
    def __init__(self, agent: Any, read_only: Collection[str]) -> None:
        super().__init__(agent, read_only)
        self.model = str(getattr(agent.model, "model_name", agent.model or self.model))
        self._agents: list[Any] = []
        self.delegating: set[Callable[..., Any]] = set()
        self._examine(agent)
        self.names = {tool.name for tool in self.tools}

    def _examine(self, agent: Any) -> None:
        while isinstance(agent, WrapperAgent):
            agent = agent.wrapped
        if any(agent is known for known in self._agents):
            return
        self._agents.append(agent)
        self.models += names_of(agent.model)
        self.refusals += map(
            run_by_provider, kinds_run_by_provider(agent.root_capability.get_native_tools())
        )
        for function in _output_functions(agent.output_type):
            name = getattr(function, "__name__", "output_type")
            self.check_callback(name, f"The output function {name!r}")
        for toolset in agent.toolsets:
            self.tools += list(self._tools_in(toolset))

    def _tools_in(self, toolset: AbstractToolset[Any]) -> Iterator[FrameworkTool]:
        if isinstance(toolset, FunctionToolset):
            for name, tool in toolset.tools.items():
                others = [each for each in mentioned(tool.function) if _has_tools(each)]
                if others and self.delegates(name):
                    self.delegating.add(tool.function)
                for other in others:
                    self._examine(other)
                yield _described(tool.tool_def, Parameters.of(tool.function_schema), bool(others))
        elif isinstance(toolset, CombinedToolset):
            for member in toolset.toolsets:
                yield from self._tools_in(member)
        elif isinstance(toolset, WrapperToolset):
            for found in self._tools_in(toolset.wrapped):
                yield replace(found, name=_name_in(toolset, found.name))
        elif isinstance(toolset, ExternalToolset):
            self.refusals += [_EXTERNAL.format(tool.name) for tool in toolset.tool_defs]
        else:
            self.has_unlisted_tools = True

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        current_default_thread_limiter().total_tokens = MOST_THREADS  # Sync tools run on these.
        async with AsyncExitStack() as stack:
            for toolset in (each for agent in self._agents for each in agent.toolsets):
                await stack.enter_async_context(toolset)
            yield

    async def run(self, session: Session) -> Ended:
        state = session.state or {"messages": [], "replies": {}}
        history = ModelMessagesTypeAdapter.validate_json(f"[{','.join(state['messages'])}]")
        written = _Written(list(zip(history, state["messages"], strict=True)))
        is_stopped = session.is_stopped
        while True:
            _place.set(_Place(self, session, written, state["replies"], ""))
            prompt = None if is_stopped else _prompt(session.take_messages())
            try:
                result = await self.agent.run(
                    prompt,
                    message_history=history,
                    deps=session.deps.value,
                    usage_limits=_NO_LIMIT,
                    infer_name=False,
                )
            except _Stopped as stopped:
                history, is_stopped = stopped.messages, True
            else:
                session.forget(lambda key: True)
                return Ended(result.output, written.state(result.all_messages(), {}))


@dataclass
class _Written:
    """The messages that were last saved, with their JSON, so that a stop writes only new ones."""

    messages: list[tuple[ModelMessage, str]]

    def state(self, messages: list[ModelMessage], replies: dict[str, list[Any]]) -> JsonObject:
        known = {id(message): text for message, text in self.messages}
        texts = [known.get(id(each)) or _json(each) for each in messages]
        self.messages = list(zip(messages, texts, strict=True))
        return {"messages": texts, "replies": {key: list(each) for key, each in replies.items()}}


@dataclass
class _Place:
    """Where in the run an agent is started: at the top, or inside a call that delegates."""

    framework: Adopted
    session: Session
    written: _Written
    replies: dict[str, list[Any]]
    """The recorded replies of the agents that open calls have delegated to, by their keys."""
    key: str
    started: int = 0


_place: ContextVar[_Place] = ContextVar("place")


class _Stopped(Exception):
    """Ends an agent's run at calls that have no answer. It starts again from `messages`."""

    def __init__(self, messages: list[ModelMessage]) -> None:
        self.messages = messages


@hook(Agent, "iter")
def _iter(session: Session, original: Any, agent: Any, *args: Any, **options: Any) -> Any:
    """Add the gate to each agent that runs in a session."""
    if stand_in := session.agent.stand_in:
        options["model"] = stand_in
    place = _place.get(None)
    if tool := executing.get():
        added: list[Any] = [_NoTools(tool)]
    elif place is None:  # Code of another framework's agent is running it.
        added = [_NoTools(None, session)]
    else:
        place.started += 1
        is_top = not place.key and place.started == 1
        gate = _Gate(place, "" if is_top else f"{place.key}/{place.started}")
        added = [_Stopping(gate), gate] if is_top or place.key else [_NoTools(None, session)]
    options["capabilities"] = [*(options.get("capabilities") or ()), *added]
    return original(agent, *args, **options)


@dataclass
class _NoTools(AbstractCapability[Any]):
    """Stops the tools of an agent that runs where Sayso cannot make it wait."""

    tool: str | None
    session: Session | None = None

    async def before_tool_execute(self, ctx: RunContext[Any], **about: Any) -> Any:
        name = about["call"].tool_name
        if self.session:
            self.session.refuse(
                f"An agent that runs outside any tool called {name!r}, which Sayso cannot gate. "
                "Give that agent its tasks from a tool."
            )
        raise ToolFailed(hidden_agent(str(self.tool), name))


@dataclass
class _Gate(AbstractCapability[Any]):
    """The gate in one run of one agent. `key` is empty for the adopted agent itself."""

    place: _Place
    key: str
    requests: int = 0
    tools: dict[str, ToolsetTool[Any]] = field(default_factory=dict)
    gone: set[str] = field(default_factory=set)
    """Tools that a restored reply calls, but that the agent no longer offers."""
    notes: dict[str, str] = field(default_factory=dict)
    has_begun: bool = False
    """Whether the run has come to a request of its own. Until then it is at a restored reply."""
    has_stopped: list[bool] = field(default_factory=list)
    """For each call of this step that has no answer, whether its tool is `sequential`."""

    def must_wait_its_turn(self, tool: ToolDefinition) -> bool:
        """Hold a call back until the earlier ones have ended, if it or one of them runs alone."""
        self.has_stopped.append(tool.sequential)
        return len(self.has_stopped) > 1 and any(self.has_stopped)

    def restored_calls(self, ctx: RunContext[Any]) -> list[ToolCallPart]:
        """Return the calls of the reply that this step has from the saved state, if it has one."""
        recorded = self.place.replies.get(self.key, [])[self.requests : self.requests + 1]
        replies = ModelMessagesTypeAdapter.validate_json(f"[{recorded[0]}]") if recorded else []
        if not (self.key or self.has_begun):
            replies = ctx.messages[-1:]
        return [call for r in replies if isinstance(r, ModelResponse) for call in r.tool_calls]

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GatedToolset(toolset, self)

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        self.has_stopped.clear()
        if not self.key and Agent.is_model_request_node(node):
            self.has_begun = True
            session, told = self.place.session, self.place.session.take_messages()
            node.request.parts = [
                *node.request.parts,
                *(UserPromptPart(_prompt([m])) for m in told),
            ]
            session.forget(lambda key: True)
            self.place.replies.clear()
        return node

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: Any
    ) -> ModelResponse:
        session = self.place.session
        offered = request_context.model_request_parameters
        for kind in kinds_run_by_provider(offered.native_tools):
            session.refuse(run_by_provider(kind))
        for tool in offered.function_tools:
            if not (tool.name in self.tools or only_finds_tools(tool)):
                session.refuse(added_by_wrapper(tool.name))
        recorded = self.place.replies.setdefault(self.key, []) if self.key else []
        self.requests += 1
        if self.requests <= len(recorded):
            (reply,) = ModelMessagesTypeAdapter.validate_json(f"[{recorded[self.requests - 1]}]")
            assert isinstance(reply, ModelResponse)
            return reply
        session.asking_model()
        relay, own = None if self.key else session.relay, (_Gate, _Stopping)
        if relay and may_stream(self.place.framework.agent, ctx, own):
            model = streaming(request_context.model, relay)
            request_context = replace(request_context, model=model)
        response: ModelResponse = await handler(request_context)
        response = replace(response, parts=with_distinct_ids(response))
        session.note_reply(response.text, usage_of(response))
        if response.state == "incomplete" and not response.finish_reason:
            raise UnusableReply("The model's reply broke off before its end.")
        if self.key:
            recorded.append(_json(response))
        return response

    async def before_output_process(self, ctx: RunContext[Any], **about: Any) -> Any:
        """Refuse an answer that came beside calls, since it could report them as done."""
        if any(call.tool_name in self.tools for call in _last_reply(ctx).tool_calls):
            raise exceptions.ModelRetry(TOO_EARLY)
        return about["output"]


@dataclass
class _Stopping(AbstractCapability[Any]):
    """Stops at deferred calls, before any handler of the agent's own can approve them."""

    gate: _Gate

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, args: Any, handler: Any, **about: Any
    ) -> Any:
        """Tell of an edit only here, so that the agent's own hooks get the result as it was."""
        result = await handler(args)
        return with_note(self.gate.notes.pop(about["call"].tool_call_id, ""), result)

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        place, messages = self.gate.place, list(ctx.messages)
        if self.gate.key:
            raise _Stopped(messages)
        if not place.session.calls:
            names = ", ".join(call.tool_name for call in [*requests.calls, *requests.approvals])
            place.session.refuse(f"A capability of the agent deferred the call to {names}.")
        # Pydantic AI lets a call be deferred only once. A call that delegates may stop again, and
        # so will one that has waited its turn.
        calls = place.session.calls.values()
        stops_again = place.replies or any(call.tool.delegates for call in calls)
        stops_again = stops_again or len(requests.approvals) > len(calls)
        await place.session.stop(place.written.state(messages, place.replies))
        if stops_again:
            raise _Stopped(messages)
        return requests.build_results(approve_all=True)


@dataclass
class _GatedToolset(WrapperToolset[Any]):
    gate: _Gate

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        """Clear the tools' own approval flags, so that every call comes to `call_tool`."""
        self.gate.tools = await super().get_tools(ctx)
        # A tool may hide itself once it has run, and its call must still get its result.
        called = {call.tool_name for call in self.gate.restored_calls(ctx)}
        self.gate.gone = called & self.gate.place.framework.names - self.gate.tools.keys()
        for name in self.gate.gone:
            self.gate.tools[name] = ToolsetTool(
                toolset=self, tool_def=ToolDefinition(name=name), max_retries=1, args_validator=_ANY
            )
        tools = dict(self.gate.tools)
        for name, tool in self.gate.tools.items():
            if tool.tool_def.kind == "external":
                self.gate.place.session.refuse(_EXTERNAL.format(name))
            if tool.tool_def.kind == "unapproved" or tool.args_validator_func:
                tools[name] = replace(
                    tool,
                    tool_def=replace(tool.tool_def, kind="function"),
                    args_validator_func=self._validate_new,
                )
        return tools

    def _key(self, ctx: RunContext[Any]) -> str:
        gate = self.gate
        return f"{gate.key}/{gate.requests if gate.key else ''}/{ctx.tool_call_id}"

    async def _validate_new(self, ctx: RunContext[Any], /, **arguments: Any) -> None:
        """Run a tool's own `args_validator`, unless the call has ended.

        The call's own effect could make it fail now, and the model would never read the result.
        """
        if self.gate.place.session.answered(self._key(ctx)) is None:
            tool = self.gate.tools[str(ctx.tool_name)]
            await _validate(tool, replace(ctx, tool_call_approved=True), arguments)

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        place, tool = self.gate.place, self.gate.tools[name]
        session, key = place.session, self._key(ctx)
        if only_finds_tools(tool.tool_def):
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        schema = function_schema_of(tool)
        parameters = Parameters.of(schema, ctx.validation_context)
        function = getattr(schema, "function", None)
        delegates = function in place.framework.delegating
        described = _described(tool.tool_def, parameters, delegates)

        async def call(approved: Approved) -> Any:
            own = replace(ctx, tool_call_approved=approved.by_people)
            if parameters:
                arguments = parameters.arguments(approved.values)
            else:
                arguments = tool.args_validator.validate_python(approved.json)
            await _validate(tool, own, arguments)
            return await self.wrapped.call_tool(name, arguments, own, tool)

        async def run(approved: Approved) -> Returned:
            try:
                result = await call(approved)
            except (exceptions.ModelRetry, exceptions.ToolFailed) as error:
                raise ToolFailed(error.message) from None
            except exceptions.ApprovalRequired:
                raise ToolFailed(_UNASKED) from None
            whole = result if isinstance(result, ToolReturn) else ToolReturn(result)

            def save() -> JsonObject:
                typed = with_types(whole.return_value, function)
                return {"whole": _RESULT.dump_json(whole).decode(), "typed": typed}

            return Returned(whole.return_value, None if isinstance(result, str) else save)

        if (answer := session.answered(key)) is None:
            if name in self.gate.gone:
                raise exceptions.ModelRetry(f"Unknown tool name: {name!r}.")
            if self.gate.must_wait_its_turn(tool.tool_def):
                raise exceptions.ApprovalRequired
            session.answer(key, described, _sent(ctx, parameters, tool_args), run)
        if answer is None and not self.gate.key and len(_last_reply(ctx).tool_calls) == 1:
            # No other call has yet to come, and deferring would take this one through every hook
            # a second time.
            await session.stop(place.written.state(list(ctx.messages), place.replies))
            answer = session.answered(key)
        if answer is None:
            raise exceptions.ApprovalRequired
        if answer.note and (answer.saved is not None or delegates):
            self.gate.notes[str(ctx.tool_call_id)] = answer.note
        if not (delegates and answer.succeeded):
            return _result(answer, function)
        inside = _place.set(replace(place, key=key, started=0))
        try:
            values = parameters and parameters.validate(answer.saved)
            result = await call(Approved(values, answer.saved, True))
        except _Stopped:
            result = None
        finally:
            _place.reset(inside)
        # The tool's own code may have caught `_Stopped`, so look for the calls themselves.
        if any(other.startswith(f"{key}/") for other in session.calls):
            raise exceptions.ApprovalRequired
        return result


def _prompt(messages: list[Message]) -> Any:
    if all(isinstance(each, str) for each in messages):
        return "\n\n".join(map(str, messages))
    content: list[str | BinaryContent] = []
    for each in messages:
        if isinstance(each, str):
            content.append(each)
        else:
            content += [each["text"], BinaryContent.from_data_uri(data_url(each))]
    return content


def _described(
    tool: ToolDefinition, parameters: Parameters | None, delegates: bool
) -> FrameworkTool:
    about = tool.name, tool.description or "", tool.parameters_json_schema
    validate, is_plain = (parameters.validate, parameters.is_plain) if parameters else (None, False)
    return FrameworkTool(*about, validate, tool.kind == "unapproved", delegates, is_plain)


def _sent(ctx: RunContext[Any], parameters: Parameters | None, arguments: Any) -> JsonObject:
    """Return the model's arguments, with whatever the agent's own hooks have changed in them."""
    actual: JsonObject = plain(parameters.values(arguments) if parameters else arguments)
    if parameters is None:
        return actual
    try:
        (call,) = (c for c in _last_reply(ctx).tool_calls if c.tool_call_id == ctx.tool_call_id)
        sent = arguments_of(call)
        meant = plain(parameters.validate(sent))
    except Exception:  # A hook has repaired them.
        return actual
    if meant.keys() != actual.keys():
        return actual
    return sent | {key: value for key, value in actual.items() if value != meant[key]}


async def _validate(tool: ToolsetTool[Any], ctx: RunContext[Any], arguments: Any) -> None:
    checked = tool.args_validator_func and tool.args_validator_func(ctx, **arguments)
    if inspect.isawaitable(checked):
        await checked


def _result(answer: Answer, function: Any) -> Any:
    if answer.saved is None:
        return answer.text
    whole = _RESULT.validate_json(answer.saved["whole"])
    whole.return_value = restored(answer.saved["typed"], function, whole.return_value)
    is_plain = whole.content is None and whole.metadata is None and not whole.tools
    return whole.return_value if is_plain else whole


def _json(message: ModelMessage) -> str:
    return ModelMessagesTypeAdapter.dump_json([message]).decode()[1:-1]


def _last_reply(ctx: RunContext[Any]) -> ModelResponse:
    return next(each for each in reversed(ctx.messages) if isinstance(each, ModelResponse))


def _name_in(wrapper: WrapperToolset[Any], name: str) -> str:
    if isinstance(wrapper, RenamedToolset):
        return next((new for new, old in wrapper.name_map.items() if old == name), name)
    return f"{wrapper.prefix}_{name}" if isinstance(wrapper, PrefixedToolset) else name


def _has_tools(agent: Any) -> bool:
    return isinstance(agent, Agent | WrapperAgent) and any(
        not isinstance(toolset, FunctionToolset) or toolset.tools for toolset in agent.toolsets
    )


def _output_functions(spec: Any) -> Iterator[Callable[..., Any]]:
    if isinstance(spec, list | tuple):
        for member in spec:
            yield from _output_functions(member)
    elif isinstance(spec, output.ToolOutput):
        yield from _output_functions(spec.output)
    elif isinstance(spec, output.NativeOutput | output.PromptedOutput):
        yield from _output_functions(spec.outputs)
    elif inspect.isroutine(spec) or isinstance(spec, partial):
        yield spec
