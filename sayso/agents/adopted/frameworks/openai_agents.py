"""The OpenAI Agents SDK. Every tool needs approval, so the SDK stops at it with a `RunState`.

The SDK is then given each answer as an approval or a rejection. An approved tool is a copy that
only returns the stored result. Handoffs and agents that are tools get their tools the same way.
"""

import copy
import inspect
import json
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import agents
from agents import (
    Agent,
    FunctionTool,
    Handoff,
    ItemHelpers,
    RunConfig,
    RunContextWrapper,
    RunHooks,
    Runner,
    RunState,
    ToolApprovalItem,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrailData,
    ToolOutputGuardrailData,
)
from agents.function_schema import function_schema
from agents.run_config import ToolExecutionConfig
from agents.run_internal import run_loop
from agents.tool import (
    default_tool_error_function,
    invoke_function_tool,
    resolve_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from pydantic import BaseModel

from sayso.agents.adopted.contract import Approved, Ended, FrameworkTool, Returned
from sayso.agents.adopted.framework import Framework, after_note, hidden_agent
from sayso.agents.adopted.frameworks.openai_agents_models import (
    may_stream,
    name_of,
    priced,
    speaking,
)
from sayso.agents.adopted.mentions import mentioned
from sayso.agents.adopted.messages import (
    Message,
    data_url,
    is_image,
    with_files_apart,
    with_files_in_place,
)
from sayso.agents.adopted.session import Session, executing, hook
from sayso.agents.adopted.typed_values import restored, with_types
from sayso.agents.tools.base import ToolFailed
from sayso.agents.tools.foreign import run_by_provider
from sayso.core.base import JsonObject
from sayso.core.ids import digest
from sayso.core.json.exact import write_json
from sayso.core.runs.run import Usage

_BY_PROVIDER = (
    *(agents.WebSearchTool, agents.FileSearchTool, agents.CodeInterpreterTool),
    *(agents.HostedMCPTool, agents.ImageGenerationTool),
)
_COUNTS = ("requests", "input_tokens", "output_tokens")
_MODELS: WeakKeyDictionary[Any, type[BaseModel]] = WeakKeyDictionary()


class Adopted(Framework):
    def __init__(self, agent: Any, read_only: Collection[str]) -> None:
        super().__init__(agent, read_only)
        self.model = str(getattr(agent.model, "model", agent.model or self.model))
        self._agents: list[Agent[Any]] = []
        self._examine(agent)

    def _examine(self, agent: Agent[Any]) -> None:
        if any(agent is known for known in self._agents):
            return
        self._agents.append(agent)
        self.models.append(name_of(agent.model))
        self.has_unlisted_tools |= bool(agent.mcp_servers)
        if type(agent).get_all_tools is not Agent.get_all_tools or agent.prompt:
            self.refusals.append(
                f"The agent {agent.name!r} has a stored `prompt` or its own `get_all_tools`, which "
                "can add tools that Sayso cannot gate. Use `instructions` and `tools`."
            )
        for tool in agent.tools:
            if not isinstance(tool, FunctionTool):
                self.refusals += filter(None, [_refusal(tool)])
                continue
            self.tools.append(_described(tool))
            if tool._is_agent_tool:
                self._examine(tool._agent_instance)
            for other in mentioned(getattr(tool, "__wrapped__", tool.on_invoke_tool)):
                if isinstance(other, Agent) and not tool._is_agent_tool and _has_tools(other):
                    self.refusals.append(
                        f"The tool {tool.name!r} runs the agent {other.name!r} itself, so Sayso "
                        "cannot gate that agent's tools. Replace the tool with `as_tool()`."
                    )
        for handoff in agent.handoffs:
            self._examine_handoff(handoff)

    def _examine_handoff(self, handoff: Agent[Any] | Handoff[Any, Any]) -> None:
        if isinstance(handoff, Agent):
            return self._examine(handoff)
        if not (target := handoff._agent_ref and handoff._agent_ref()):
            return self.refusals.append(
                f"The handoff {handoff.tool_name!r} chooses its agent as it runs, so a wait could "
                "not be restored. Make it with `handoff(agent)`."
            )
        invoke: Any = handoff.on_invoke_handoff
        if inspect.getclosurevars(invoke.args[0]).nonlocals["on_handoff"]:
            self.check_callback(handoff.tool_name, f"The `on_handoff` of {handoff.tool_name!r}")
        assert isinstance(target, Agent)
        return self._examine(target)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for server in (each for agent in self._agents for each in agent.mcp_servers):
                if getattr(server, "session", None) is None:
                    await server.connect()  # type: ignore[no-untyped-call]
                    stack.push_async_callback(server.cleanup)
            yield

    async def run(self, session: Session) -> Ended:
        config = RunConfig(
            model=session.agent.stand_in,
            tracing_disabled=bool(session.agent.stand_in),
            tool_not_found_behavior="return_error_to_model",
            tool_execution=ToolExecutionConfig(pre_approval_tool_input_guardrails=True),
        )
        saved = with_files_in_place(session.state or {"items": []})
        context = RunContextWrapper(session.deps.value)
        _run.set(run := _Run(session, self.agent, config, saved.get("notes", {})))
        config.call_model_input_filter = run.with_notes
        run.unanswered.update(map(tuple, saved.get("called", ())))
        state: RunState[Any] | None = None
        if "stopped" in saved:
            state = await RunState.from_json(self.agent, saved["stopped"], context_override=context)
        while True:
            if state is None:
                # A follow-up goes to the agent that the conversation was last handed to.
                agent = next((a for a in self._agents if a.name == saved.get("agent")), self.agent)
                said = list(map(_item, session.take_messages()))
                started = {"context": session.deps.value, "input": [*saved["items"], *said]}
            else:
                await run.answer(state)
                agent, started = self.agent, {"input": state}
            result = await Runner.run(
                agent, **started, max_turns=None, hooks=run, run_config=config
            )
            run.count(result.context_wrapper)
            if not result.interruptions:
                session.forget(lambda key: True)
                items = result.to_input_list()
                ended = {"items": items, "agent": result.last_agent.name, "notes": run.notes}
                return Ended(result.final_output, with_files_apart(ended))
            state = result.to_state()
            state._starting_agent = self.agent


@dataclass
class _Run(RunHooks[Any]):
    """What one session knows about the SDK's run."""

    session: Session
    first: Agent[Any]
    config: RunConfig
    notes: dict[str, str]
    """What the model must read before the results of some calls, by their ids."""
    unanswered: Counter[tuple[Any, ...]] = field(default_factory=Counter)
    """How many calls still need each agent's tool, though it may have been disabled since."""
    tools: dict[tuple[int, str], FunctionTool] = field(default_factory=dict)
    """The user's own tools, by their agents' identities and their qualified names."""
    approved: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """For each call that the SDK is about to make, the keys of its answers."""
    counted: Usage = field(default_factory=Usage)
    priced: Usage = field(default_factory=Usage)
    """The replies since the last count. It misses those of an agent that the SDK streams."""

    async def answer(self, state: RunState[Any]) -> None:
        """Wait until each of the state's calls has its answer, and pass those on to the SDK."""
        assert state._context
        self.counted = _usage(state._context)
        items = state.get_interruptions()
        # Two agents that run side by side may each have the same call, under the same id.
        calls = [_call_of(item.agent, item.call_id, item.arguments) for item in items]
        keys = [f"{call}/{calls[:at].count(call)}" for at, call in enumerate(calls)]
        offer = partial(self._answer, state._context)
        if None in [await offer(*each) for each in zip(keys, items, strict=True)]:
            saved = state.to_json(context_serializer=lambda context: {})
            saved["context"]["context"] = None  # `deps` makes it again.
            called = [[item.agent.name, item.name] for item in items]
            saved = {"stopped": saved, "called": called, "notes": self.notes}
            await self.session.stop(with_files_apart(saved))
        self.unanswered.clear()
        for call, key, item in zip(calls, keys, items, strict=True):
            answer = await offer(key, item)
            tool = self.tools[id(item.agent), str(item.qualified_name)]
            if answer.succeeded or callable(tool.is_enabled):
                state.approve(item)
                self.approved[call].add(key)
                self.unanswered[item.agent.name, tool.name] += 1
            else:
                state.reject(item, rejection_message=answer.text)
                self.session.forget(key.__eq__)
        try:
            if self.session.messages:
                state.add_input(list(map(_item, self.session.messages)))
                self.session.take_messages()
        except agents.UserError:
            pass  # These results may end the run. The messages then start it again.

    async def _answer(
        self, context: RunContextWrapper[Any], key: str, item: ToolApprovalItem
    ) -> Any:
        if (found := (id(item.agent), str(item.qualified_name))) not in self.tools:
            await item.agent.get_all_tools(context)
        if (tool := self.tools.get(found)) is None:
            self.session.refuse(f"The agent {item.agent.name!r} has lost its tool {item.name}.")
        run = partial(self._call, tool, item, context)
        return self.session.answer(key, _described(tool), item.arguments or "{}", run)

    async def _call(
        self, tool: FunctionTool, item: ToolApprovalItem, run: Any, approved: Approved
    ) -> Returned:
        arguments, raw = write_json(approved.json), item.raw_item
        call: Any = raw.model_copy(update={"arguments": arguments})  # type: ignore[union-attr]
        context = ToolContext.from_agent_context(
            run, call.call_id, call, item.agent, run_config=self.config
        )
        for guardrail in tool.tool_input_guardrails or ():  # A reviewer may have edited the call.
            behavior = (await guardrail.run(ToolInputGuardrailData(context, item.agent))).behavior
            if behavior["type"] != "allow":
                why = behavior.get("message") or f"The guardrail {guardrail.get_name()} stopped it."
                raise ToolFailed(why)
        word = resolve_function_tool_failure_error_function(tool)
        raising = set_function_tool_failure_error_function(copy.copy(tool), None)
        raising.timeout_behavior = "raise_exception"
        try:
            result = await invoke_function_tool(
                function_tool=raising, context=context, arguments=arguments
            )
        except Exception as error:
            if word in (None, default_tool_error_function):
                raise
            text = word(context, error)
            raise ToolFailed(await text if inspect.isawaitable(text) else text) from None
        saved = {"sent": _as_sent(result), "typed": with_types(result, _function_of(tool))}
        # The guardrails must see the very object, which the ledger may be unable to keep.
        for check in tool.tool_output_guardrails or ():
            try:
                data = ToolOutputGuardrailData(context, item.agent, result)
                verdict: Any = (await check.run(data)).behavior
            except Exception as error:
                verdict = {"type": f"it raised {type(error).__name__}"}
            if verdict["type"] != "allow":
                halt = f"The output guardrail {check.get_name()} of {tool.name} stopped the run."
                saved = {"sent": verdict["message"]} if "message" in verdict else {"halt": halt}
                break
        return Returned(result, lambda: saved)

    def with_notes(self, request: Any) -> Any:
        def noted(item: Any) -> Any:
            is_result = isinstance(item, dict) and item.get("type") == "function_call_output"
            if not (note := is_result and self.notes.get(item["call_id"])):
                return item
            text, output = {"type": "input_text", "text": note}, item["output"]
            return item | {
                "output": f"{note}\n{output}" if isinstance(output, str) else [text, *output]
            }

        return replace(request.model_data, input=list(map(noted, request.model_data.input)))

    def count(self, context: RunContextWrapper[Any], text: str | None = None) -> None:
        """Note the usage since the last count. The SDK's totals include agents that are tools."""
        before, self.counted = self.counted, _usage(context)
        more = {
            name: max(count - getattr(before, name), 0)
            for name, count in self.counted
            if name in _COUNTS
        }
        seen, self.priced = self.priced, Usage()
        self.session.note_reply(text, seen if seen.requests >= more["requests"] else Usage(**more))

    async def on_llm_start(self, *about: Any, **more: Any) -> None:
        self.session.asking_model()
        self.session.forget(lambda key: True)

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        self.count(
            context, "\n\n".join(filter(None, map(ItemHelpers.extract_text, response.output)))
        )


_run: ContextVar[_Run] = ContextVar("run")


@hook(run_loop, "get_new_response")
async def _get_new_response(session: Session, original: Any, /, *args: Any, **more: Any) -> Any:
    """Price each reply, and stream it if it is the top-level run's. Only that run has the hooks."""
    run, agent, hooks, config = _run.get(None), args[0].public_agent, args[6], args[8]
    is_read = run and hooks is run and may_stream(run.first, agent)
    token = speaking.set(session.relay if is_read else None)
    try:
        reply = await original(*args, **more)
    finally:
        speaking.reset(token)
    if run:
        run.priced += priced(more.get("model") or config.model or agent.model, reply.usage)
    return reply


@hook(Agent, "get_all_tools")
async def _get_all_tools(session: Session, original: Any, agent: Agent[Any], context: Any) -> Any:
    """Give the SDK a gated copy of each tool, whichever agent or MCP server it comes from."""
    tools, run = list[Any](), _run.get(None)
    enabled = await original(agent, context)
    names = {tool.name for tool in enabled}
    needed = (t for t in agent.tools if run and run.unanswered[agent.name, t.name] > 0)
    for tool in (*enabled, *(tool for tool in needed if tool.name not in names)):
        if outer := executing.get():
            if not isinstance(tool, _BY_PROVIDER):
                raise ToolFailed(hidden_agent(outer, tool.name))
            tools.append(tool)  # It is part of what the outer tool does, as a web request would be.
            continue
        if run is None:
            session.refuse(f"Sayso cannot gate {tool.name!r}, which is another framework's tool.")
        if isinstance(tool, FunctionTool):
            run.tools[id(agent), tool.qualified_name] = tool
            tool = _gated(run, agent, tool)
        elif refusal := _refusal(tool):
            session.refuse(refusal)
        tools.append(tool)
    return tools


def _gated(run: _Run, agent: Agent[Any], tool: FunctionTool) -> FunctionTool:
    session, guarded = run.session, bool(tool.tool_output_guardrails)

    async def replay(context: ToolContext[Any], arguments: str) -> Any:
        call = _call_of(agent, context.tool_call_id, arguments)
        key = min(run.approved[call], default=f"{call}/0")
        run.approved[call].discard(key)
        answer = session.answered(key)
        if not tool._is_agent_tool:  # That is called again whenever its own calls have ended.
            session.forget(key.__eq__)
        run.unanswered[agent.name, tool.name] -= 1
        if not answer:
            session.refuse(f"The SDK called {tool.name!r} without stopping for Sayso's gate.")
        if tool._is_agent_tool and answer.succeeded:
            result = await tool.on_invoke_tool(context, write_json(answer.saved))
            return f"{answer.note}\n{result}" if answer.note and result else result
        if answer.saved is None:  # It was rejected, or is too large to save.
            return "[The result is too large.]" if answer.succeeded and guarded else answer.text
        if "halt" in answer.saved:
            session.refuse(answer.saved["halt"])
        result = restored(answer.saved.get("typed"), _function_of(tool), answer.saved["sent"])
        if answer.note and agent.tool_use_behavior == "run_llm_again":
            return after_note(answer.note, answer.saved["sent"])
        if answer.note:  # The agent's own code reads this result, so the model gets the note later.
            run.notes[context.tool_call_id] = answer.note
        return result

    async def guard(original: Any, data: ToolInputGuardrailData) -> Any:
        # Once the tool has run, a guardrail's refusal would tell the model that it had not.
        if run.approved[_call_of(agent, data.context.tool_call_id, data.context.tool_arguments)]:
            return ToolGuardrailFunctionOutput.allow()
        return await original.run(data)

    gated = copy.copy(tool)
    gated.on_invoke_tool, gated.needs_approval, gated.timeout_seconds = replay, True, None
    gated.tool_output_guardrails, gated.is_enabled = None, True
    gated.tool_input_guardrails = [
        replace(each, guardrail_function=partial(guard, each), name=each.get_name())
        for each in tool.tool_input_guardrails or ()
    ]
    return gated


def _item(message: Message) -> Any:
    if isinstance(message, str):
        return {"role": "user", "content": message}
    if is_image(message):
        file = {"type": "input_image", "image_url": data_url(message), "detail": "auto"}
    else:
        file = {"type": "input_file", "file_data": data_url(message), "filename": "attached.pdf"}
    return {"role": "user", "content": [{"type": "input_text", "text": message["text"]}, file]}


def _described(tool: FunctionTool) -> FrameworkTool:
    validate = None
    if function := _function_of(tool):
        if (model := _MODELS.get(function)) is None:
            schema = function_schema(function, use_docstring_info=False, strict_json_schema=False)
            model = _MODELS[function] = schema.params_pydantic_model
        validate = partial(_validate, model)
    about = tool.name, tool.description, tool.params_json_schema
    return FrameworkTool(*about, validate, bool(tool.needs_approval), tool._is_agent_tool)


def _validate(model: type[BaseModel], raw: JsonObject) -> BaseModel:
    return model(**json.loads(write_json(raw)))


def _refusal(tool: Any) -> str | None:
    if isinstance(tool, agents.ToolSearchTool):  # It only finds function tools.
        return None
    if isinstance(tool, _BY_PROVIDER):
        return run_by_provider(tool.name)
    return (
        f"The tool {tool.name!r} is a {type(tool).__name__}, whose calls Sayso cannot gate. "
        "Replace it with a function tool."
    )


def _as_sent(result: Any) -> Any:
    """Return a result as the SDK would send it: as text, or as a list of text and files."""
    sent = ItemHelpers._convert_tool_output(result)
    if isinstance(sent, str):
        return sent
    kinds = {"input_text": "text", "input_image": "image", "input_file": "file"}
    return [{**part, "type": kinds[part["type"]]} for part in sent]


def _function_of(tool: FunctionTool) -> Any:
    return getattr(tool, "__wrapped__", None)


def _call_of(agent: Any, call_id: str | None, arguments: str | None) -> str:
    return f"{agent.name}/{call_id}/{digest(arguments or '')}"


def _has_tools(agent: Agent[Any]) -> bool:
    local = [tool for tool in agent.tools if not isinstance(tool, _BY_PROVIDER)]
    return bool(local or agent.mcp_servers or agent.handoffs)


def _usage(context: RunContextWrapper[Any]) -> Usage:
    return Usage(**{name: getattr(context.usage, name) for name in _COUNTS})
