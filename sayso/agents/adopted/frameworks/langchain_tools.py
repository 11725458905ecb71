"""The hook in front of LangChain's tools, and what the gate sees of its models.

The hook is on the tools themselves, so it is behind every middleware and retry, and a hand-written
node that calls `tool.invoke` is gated like a `ToolNode`.
"""

import asyncio
import contextvars
import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, Tool
from langgraph.channels import UntrackedValue
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.runtime import get_runtime
from langgraph.types import Command, Interrupt
from pydantic import BaseModel

from sayso.agents.adopted.contract import Answer, Approved, FrameworkTool, Returned
from sayso.agents.adopted.framework import after_note, hidden_agent
from sayso.agents.adopted.frameworks.langchain_models import hear, name_in, priced
from sayso.agents.adopted.frameworks.langgraph_saver import Saver
from sayso.agents.adopted.session import Session, executing, hook
from sayso.agents.tools.base import ToolFailed
from sayso.agents.tools.foreign import run_by_provider
from sayso.core.arguments.canonical import key_of, plain
from sayso.core.base import JsonObject
from sayso.core.ids import digest
from sayso.core.json.exact import write_json

WAITING = "Sayso has not answered this call yet."
# Every provider's definition of a function has one of these keys.
_OF_FUNCTIONS = {"function", "parameters", "input_schema", "function_declarations", "toolSpec"}
_run_tool = BaseTool.arun


@dataclass
class Found:
    """What start-up has found out about a graph's tools."""

    names: set[str] = field(default_factory=set)
    flagged: set[str] = field(default_factory=set)
    """The names of those that the graph's own middleware or breakpoints want approved."""
    delegating: set[int] = field(default_factory=set)
    """The identities of those that run another graph."""


class Gate(BaseCallbackHandler):
    """One session's gate. As a callback, it sees each request to a chat model."""

    raise_error = run_inline = True

    def __init__(
        self,
        session: Session,
        saver: Saver,
        found: Found,
        proposed: Collection[str],
    ) -> None:
        self.session, self._saver = session, saver
        self._found = found
        self.proposed = set(proposed)
        """The tools that a model has called, as opposed to those that only a node's code calls."""
        self.answered = Counter[tuple[str, int]]()
        """How often each call has had an answer, since the graph last started or resumed."""
        self.siblings: defaultdict[str, list[asyncio.Event]] = defaultdict(list)
        self.has_own_calls = False
        """Whether code, and not only a model, may have chosen the arguments of a waiting call."""
        self.order: list[str] = []
        """The ids of the calls in the models' replies."""
        self._with_models: set[str] = set()

    def on_chat_model_start(self, *about: Any, **more: Any) -> None:
        self.session.asking_model()
        if not self.session.agent.stand_in:
            self.session.asked[more["run_id"]] = name_in(more.get("metadata") or {})
        for refusal in refusals_of_offered(more.get("invocation_params") or {}, self._found.names):
            self.session.refuse(refusal)
        self._with_models.add((more.get("metadata") or {}).get("langgraph_checkpoint_ns", ""))

    def on_llm_new_token(self, *about: Any, **more: Any) -> None:
        hear(more.get("chunk"))

    def on_llm_end(self, response: LLMResult, **more: Any) -> None:
        model = self.session.asked.pop(more["run_id"], None)
        for generations in response.generations:
            if isinstance(reply := getattr(generations[0], "message", None), AIMessage):
                self.session.note_reply(str(reply.text), priced(model, reply))
                self.proposed |= {call["name"] for call in reply.tool_calls}
                self.order += [f"/{call['id']}/" for call in reply.tool_calls]

    def place_of(self, call: tuple[str, object]) -> int:
        """Give a call's place in the model's order, since threads reach the gate in any order."""
        return next((at for at, id in enumerate(self.order) if id in call[0]), len(self.order))

    def call(self, tool: BaseTool, given: Any, options: dict[str, Any]) -> tuple[Answer, Any]:
        """Return a call's answer, and the input to call the tool with if it delegates.

        Raises `GraphInterrupt` if the call has no answer yet.
        """
        place, call_id = get_config()["configurable"], options.get("tool_call_id")
        task = place.get("checkpoint_ns", "")
        given = {next(iter(tool.args), "input"): given} if isinstance(given, str) else given
        own = _given_by_code(tool)
        sent = tool._filter_injected_args(given)
        sent |= {name: given[name] for name in own & given.keys() if _is_data(given[name])}
        injected = {name: value for name, value in given.items() if name not in sent}
        key = f"{task}/{call_id}/{tool.name}/{digest(sent := plain(sent))}"
        # A retry of a call has its id. Code that gives no id may mean the same call twice, so count
        # the answers that it has had in this attempt at its node.
        attempt = key, getattr(get_runtime().execution_info, "node_attempt", 0)
        key += f"/{0 if call_id else self.answered[attempt]}"
        about = described(tool, self._found, injected, call_id)
        run = partial(self._run, tool, injected, options, contextvars.copy_context())
        if answer := self.session.answer(key, about, sent, run):
            self.answered[attempt] += 1
            is_open = about.delegates and answer.succeeded
            return answer, answer.saved | injected if is_open else None
        if task in self._with_models or not place.get("__pregel_checkpointer"):
            self.session.refuse(
                f"The graph could not come back to its call of {tool.name!r} after a wait, so the "
                "tool did not run. Call the model and the tool in separate nodes, and compile no "
                "sub-graph with `checkpointer=False`."
            )
        self.has_own_calls |= not call_id or len(sent) > len(tool._filter_injected_args(sent))
        raise GraphInterrupt([Interrupt.from_ns(WAITING, task)])

    async def _run(
        self, tool: BaseTool, injected: Any, options: Any, context: Any, approved: Approved
    ) -> Returned:
        async def in_its_node() -> Any:
            executing.set(tool.name)
            _executing_in.set(get_config()["configurable"].get("checkpoint_ns"))
            given = json.loads(write_json(approved.json)) | injected
            return await _run_tool(tool, given, **options | {"run_id": None})

        result = await asyncio.create_task(in_its_node(), context=context.copy())
        told = list(_messages_in(result, options.get("tool_call_id")))
        if isinstance(result, ToolMessage) and result.status == "error":
            raise ToolFailed(result.text)
        value = told[-1].content if told else result
        return Returned(value, partial(self._saver.encoded, result))

    def result(self, tool: BaseTool, call_id: str | None, answer: Answer, made: Any = None) -> Any:
        """Give an answer the form that the tool's caller expects."""
        if made is None and answer.saved is not None:
            made = self._saver.decoded(answer.saved)
        is_for_model = call_id or tool.name in self.proposed
        if answer.saved is None and not is_for_model:
            # Code that gets text in place of its result might carry on as if the call had worked.
            self.session.refuse(f"The graph's own call of {tool.name} has no result. {answer.text}")
        if answer.saved is None:
            status = "success" if answer.succeeded else "error"
            about = {"tool_call_id": call_id, "name": tool.name, "status": status}
            return ToolMessage(answer.text, **about) if call_id else answer.text
        if answer.note and is_for_model and not call_id:
            return answer.text
        for told in _messages_in(made, call_id) if answer.note else ():
            told.content = after_note(answer.note, told.content)
        return made


gate: contextvars.ContextVar[Gate] = contextvars.ContextVar("gate")
_executing_in: contextvars.ContextVar[str | None] = contextvars.ContextVar("task", default=None)


def _gate_of(session: Session, tool: BaseTool, options: dict[str, Any]) -> Gate | None:
    """Return the gate, or None if a claimed tool's own code is calling another tool."""
    if outer := executing.get():
        task = ensure_config().get("configurable", {}).get("checkpoint_ns")
        if options.get("tool_call_id") or task != _executing_in.get():
            raise ToolFailed(hidden_agent(outer, tool.name))
        return None
    if (found := gate.get(None)) is None:
        session.refuse(f"Sayso cannot gate {tool.name!r}, which is another framework's tool.")
    return found


@hook(BaseTool, "run")
def _sync(session: Session, original: Any, tool: BaseTool, tool_input: Any, **options: Any) -> Any:
    if (own := _gate_of(session, tool, options)) is None:
        return original(tool, tool_input, **options)
    answer, task = own.call(tool, tool_input, options)
    made = None if task is None else original(tool, task, **options)
    return own.result(tool, options.get("tool_call_id"), answer, made)


@hook(BaseTool, "arun")
async def _async(
    session: Session, original: Any, tool: BaseTool, tool_input: Any, **options: Any
) -> Any:
    if (own := _gate_of(session, tool, options)) is None:
        return await original(tool, tool_input, **options)
    answer, task = own.call(tool, tool_input, options)
    made = None if task is None else await original(tool, task, **options)
    return own.result(tool, options.get("tool_call_id"), answer, made)


@hook(StructuredTool, "ainvoke")
@hook(Tool, "ainvoke")
async def _on_the_loop(session: Session, original: Any, *args: Any, **options: Any) -> Any:
    """Reach the gate without going to a thread, so that calls come in the model's order."""
    return await BaseTool.ainvoke(*args, **options)


@hook(UntrackedValue, "checkpoint")
def _tracked(session: Session, original: Any, channel: Any) -> Any:
    """Save what LangGraph keeps only for one invocation, such as a count for a `run_limit`."""
    with suppress(TypeError, ValueError):
        json.dumps(channel.value)
        return channel.value
    return original(channel)


@hook(UntrackedValue, "from_checkpoint")
def _restored(session: Session, original: Any, channel: Any, checkpoint: Any) -> Any:
    new = original(channel, checkpoint)
    new.value = checkpoint
    return new


@hook(ToolNode, "_arun_one")
async def _together(session: Session, original: Any, *args: Any, **options: Any) -> Any:
    """Let a node's other calls reach the gate before the first interrupt ends the node."""
    if executing.get() or (own := gate.get(None)) is None:
        return await original(*args, **options)
    siblings = own.siblings[get_config()["configurable"].get("checkpoint_ns", "")]
    siblings.append(ended := asyncio.Event())
    try:
        return await original(*args, **options)
    except GraphInterrupt:
        ended.set()
        await asyncio.sleep(0)  # Those that have not started yet do so now.
        await asyncio.gather(*(other.wait() for other in siblings))
        raise
    finally:
        ended.set()


def described(
    tool: BaseTool,
    found: Found,
    injected: dict[str, Any] | None = None,
    call_id: str | None = None,
) -> FrameworkTool:
    """Describe a tool. `injected` has the arguments that the graph gives it in one call."""
    shape, validate = tool.tool_call_schema, None
    if isinstance(shape, dict):
        schema = shape
    elif issubclass(shape, BaseModel):
        schema = shape.model_json_schema()
        has_own = isinstance(tool.args_schema, type) and (
            shape.model_fields or _given_by_code(tool)
        )
        validate = partial(_validate, tool, shape, injected, call_id) if has_own else None
    else:
        schema = shape.schema()
    about = tool.name, tool.description, schema
    return FrameworkTool(*about, validate, tool.name in found.flagged, id(tool) in found.delegating)


def _validate(
    tool: BaseTool, shape: type[BaseModel], injected: Any, call_id: str | None, raw: JsonObject
) -> Any:
    """Validate as the tool will. Outside a call, only the model's own arguments can be checked."""
    raw = json.loads(write_json(raw))
    by_code = {name: raw[name] for name in _given_by_code(tool) & raw.keys()}
    given = tool._filter_injected_args(raw) | by_code
    whole: Any = tool.args_schema
    if injected is None and whole.model_fields.keys() != shape.model_fields.keys():
        values = dict(shape.model_validate(given)) | by_code
    else:
        values = tool._parse_input(given | (injected or {}), call_id)  # type: ignore[assignment]
    shown = (name for name in (*shape.model_fields, *by_code) if name in values)
    fields = {name: whole.model_fields[name] for name in shown}
    return {key_of(name, each): values[name] for name, each in fields.items()}


def _given_by_code(tool: BaseTool) -> set[str]:
    """Name the arguments that are marked `InjectedToolArg`, but are not the graph's own state."""
    fields = getattr(tool.args_schema, "model_fields", {}).items()
    marks = ((name, mark) for name, each in fields for mark in each.metadata)
    return {name for name, mark in marks if InjectedToolArg in (mark, type(mark))}


def _is_data(value: Any) -> bool:
    """Tell a value that reviewers can be shown from a client or the like."""
    try:
        plain(value)
    except Exception:
        return False
    return True


def refusals_of_offered(request: Mapping[str, Any], known: Collection[str]) -> Iterator[str]:
    """Refuse each tool in a model's request that its provider would run."""
    for tool in (*(request.get("tools") or ()), *(request.get("mcp_servers") or ())):
        if isinstance(tool, dict) and tool and not _OF_FUNCTIONS & tool.keys():
            name = tool.get("name") or tool.get("type") or next(iter(tool))
            if name not in known:
                yield run_by_provider(name)


def _messages_in(result: Any, call_id: str | None) -> Iterator[ToolMessage]:
    """Yield what a result tells the model, which may be inside a `Command`."""
    if isinstance(result, ToolMessage) and result.tool_call_id == call_id:
        yield result
    elif isinstance(result, Command) and isinstance(result.update, dict):
        yield from _messages_in(result.update.get("messages"), call_id)
    elif isinstance(result, list):
        for item in result:
            yield from _messages_in(item, call_id)
