"""LangGraph and LangChain. A tool with no answer interrupts its node, and a checkpoint is saved.

A resumed node starts again from its top, and each call that it makes again gets its stored answer.
`langchain_tools.py` has the hook in front of the tools.
"""

import asyncio
import json
import traceback
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig, RunnablePassthrough
from langchain_core.tools import BaseTool
from langgraph.channels import LastValue, UntrackedValue
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command, Interrupt, StateSnapshot, interrupt

from sayso.agents.adopted.contract import Ended
from sayso.agents.adopted.framework import Framework
from sayso.agents.adopted.frameworks.langchain_models import (
    name_of,
    node_that_speaks,
    speaking_node,
)
from sayso.agents.adopted.frameworks.langchain_tools import (
    WAITING,
    Found,
    Gate,
    described,
    gate,
    refusals_of_offered,
)
from sayso.agents.adopted.frameworks.langgraph_saver import Saver
from sayso.agents.adopted.mentions import mentioned
from sayso.agents.adopted.messages import Message, is_attachment, is_image
from sayso.agents.adopted.session import Session
from sayso.agents.outputs import TOO_EARLY
from sayso.core.errors import ConfigError

_ASYNC_HOOKS = ("awrap_model_call", "awrap_tool_call")
_INTERRUPTS = (
    "{} calls `interrupt()`, which Sayso cannot answer. Remove that call: Sayso asks a person "
    "before a tool runs, by the rules in its config."
)


class Adopted(Framework):
    def __init__(self, agent: Any, read_only: Collection[str]) -> None:
        super().__init__(agent.compile() if isinstance(agent, StateGraph) else agent, read_only)
        if not isinstance(self.agent, CompiledStateGraph):
            raise ConfigError("An `@entrypoint` cannot be adopted. Give a `StateGraph`.")
        self._found = Found()
        self._is_sync = False
        """Set once some middleware of the graph has turned out to have no async form."""
        self._graphs: dict[int, list[BaseTool]] = {}
        self.tools = [described(tool, self._found) for tool in self._examine(self.agent)]
        self._found.names = {tool.name for tool in self.tools}
        self._speaking_node = node_that_speaks(self.agent)

    def _examine(self, graph: Pregel[Any, Any, Any, Any]) -> list[BaseTool]:
        """Return the tools of a graph and of its sub-graphs."""
        if id(graph) in self._graphs:
            return self._graphs[id(graph)]
        found = self._graphs[id(graph)] = []
        for name, node in graph.nodes.items():
            parts = list(_parts(node.bound))
            tools = [tool for part in parts for tool in self._tools_in(f"The node {name!r}", part)]
            found += tools
            before, after = graph.interrupt_before_nodes, graph.interrupt_after_nodes
            if tools and (before == "*" or name in before):
                self._found.flagged |= {tool.name for tool in tools}
            elif "*" in (before, after) or name in (*before, *after):
                self.refusals.append(
                    f"The graph has a breakpoint at the node {name!r}, which Sayso would pass "
                    "without asking anyone. Remove it, and put the node's effects in a tool."
                )
        return found

    def _tools_in(self, place: str, part: Any) -> list[BaseTool]:
        if isinstance(part, RemoteGraph):
            self.refusals.append(
                f"{place} runs the remote graph {part.name!r}, whose tools Sayso cannot gate. "
                "Use a local graph, or wrap the remote one in a tool of its own."
            )
        elif isinstance(part, Pregel):
            return list(self._examine(part))
        elif isinstance(part, ToolNode | BaseTool):
            tools = part.tools_by_name.values() if isinstance(part, ToolNode) else [part]
            return [found for tool in tools for found in self._with_inner_tools(tool)]
        elif part is interrupt:
            self.refusals.append(_INTERRUPTS.format(place))
        elif isinstance(part, RunnableBinding):
            self.refusals += refusals_of_offered(part.kwargs, ())
            return self._tools_in(place, part.bound)
        elif isinstance(part, BaseChatModel):
            self.model = getattr(part, "model", None) or getattr(part, "model_name", self.model)
            self.models.append(name_of(part))
        elif type(part).__name__ == "HumanInTheLoopMiddleware":
            self._found.flagged |= part.interrupt_on.keys()
        return []

    def _with_inner_tools(self, tool: BaseTool) -> list[BaseTool]:
        place, inner = f"The tool {tool.name!r}", list[BaseTool]()
        for method in ("invoke", "ainvoke", "run", "arun"):
            if not getattr(type(tool), method).__module__.startswith("langchain_core."):
                self.refusals.append(
                    f"{place} overrides `{method}`, and so gets round Sayso's gate. Put its code "
                    "in `_run` or `_arun`."
                )
        own = (getattr(tool, name, None) for name in ("func", "coroutine", "_run", "_arun"))
        for part in (each for function in own if function for each in mentioned(function)):
            if part is interrupt or isinstance(part, Pregel):
                inner += self._tools_in(place, part)
        if inner and self.delegates(tool.name):
            self._found.delegating.add(id(tool))
        return [tool, *inner]

    async def run(self, session: Session) -> Ended:
        state = session.state or {"thread": session.ctx.run_id, "checkpoints": {}, "proposed": []}
        saver = Saver(state["checkpoints"], getattr(self.agent.checkpointer, "serde", None))
        graph = self.agent.copy({"checkpointer": saver})
        gate.set(own := Gate(session, saver, self._found, state["proposed"]))
        speaking_node.set(self._speaking_node)
        config: RunnableConfig = {"configurable": {"thread_id": state["thread"]}}
        options: dict[str, Any] = {"context": session.deps.value, "durability": "sync"}

        def saved(now: StateSnapshot) -> Any:
            tasks = [task.id for task in now.tasks]
            session.forget(lambda key: not any(task in key for task in tasks))
            return state | {"checkpoints": saver.saved(tasks), "proposed": sorted(own.proposed)}

        given = None
        if not session.is_stopped:
            saver.drop(
                [n for n, kind in graph.channels.items() if isinstance(kind, UntrackedValue)]
            )
            before = (await graph.aget_state(config)).values if session.state else {}
            given = _input(graph, session, before, session.take_messages())
        while True:
            # With a message to give, go one step at a time, until the calls have their results.
            steps = "*" if session.messages else None
            invoke = partial(self._invoke, graph, own, config, interrupt_after=steps, **options)
            own.has_own_calls = False
            await invoke(given)
            now, given = await graph.aget_state(config), None
            messages = now.values.get("messages") or [] if isinstance(now.values, dict) else []
            if others := [each for each in now.interrupts if each.value != WAITING]:
                given = Command(resume={each.id: self._passed(session, each) for each in others})
                session.calls.clear()  # They are made again, beside the calls that this lets by.
            elif session.calls:
                _check_interrupted(session, now)
                if own.has_own_calls and session.may_ask_model:
                    await _check_repeatable(session, invoke)
                session.calls = dict(sorted(session.calls.items(), key=own.place_of))
                own.order.clear()
                await session.stop(saved(now))
            elif now.next:
                if session.messages and messages and isinstance(messages[-1], ToolMessage):
                    given = Command(
                        update=_input(graph, session, now.values, session.take_messages())
                    )
            elif "structured_response" in now.values and _answered_beside_calls(messages):
                given = _input(graph, session, now.values, [TOO_EARLY])
            else:
                return Ended(_output(graph, now.values, messages), saved(now))

    async def _invoke(
        self, graph: Any, own: Gate, config: Any, given: Any, /, **options: Any
    ) -> None:
        own.answered.clear()
        config = config | {"callbacks": [own]}
        if not self._is_sync:
            try:
                await graph.ainvoke(given, config, **options)
                return
            except NotImplementedError as error:
                if traceback.extract_tb(error.__traceback__)[-1].name not in _ASYNC_HOOKS:
                    raise
            self._is_sync, given = True, None  # The checkpoint has the input now.
        await asyncio.to_thread(graph.invoke, given, config, **options)

    def _passed(self, session: Session, own: Interrupt) -> Any:
        """Let a call past `HumanInTheLoopMiddleware`. The gate is behind it, and asks instead."""
        value = own.value if isinstance(own.value, dict) else {}
        is_single = value.get("type") == "tool_approval"
        asked = [value] if is_single else value.get("action_requests")
        if not asked or any(action["name"] not in self._found.flagged for action in asked):
            session.refuse(_INTERRUPTS.format("The graph"))
        approval = {"type": "approve"}
        return approval if is_single else {"decisions": [approval] * len(asked)}


def _parts(node: Runnable[Any, Any]) -> Iterator[Any]:
    """Yield a node, and what its code refers to."""
    yield node
    for step in getattr(node, "steps", ()):
        yield from _parts(step)
    if not isinstance(node, ToolNode):
        for function in filter(None, (getattr(node, name, None) for name in ("func", "afunc"))):
            found = mentioned(function)
            yield from found
            # `create_agent` keeps the provider's tools in a list beside the others.
            for each in found if "create_agent" in getattr(function, "__qualname__", "") else ():
                if isinstance(each, list) and all(isinstance(t, dict | BaseTool) for t in each):
                    yield RunnableBinding(bound=RunnablePassthrough(), kwargs={"tools": each})


def _input(graph: Any, session: Session, values: Any, said: Sequence[Message]) -> Any:
    """Write what people said as the graph's input: its `messages`, or else a JSON object."""
    if (channel := graph.channels.get("messages")) is not None:
        # A list with no reducer is replaced by each write.
        kept = values.get("messages", []) if isinstance(channel, LastValue) else []
        return {"messages": [*kept, *map(_human, said)]}
    texts = [str(each) for each in said if not is_attachment(each)]  # Tools have `ctx.files`.
    try:
        return {key: value for text in texts for key, value in json.loads(text).items()}
    except (ValueError, AttributeError):
        session.refuse("The graph's state has no `messages`, so its input must be a JSON object.")


def _human(message: Message) -> HumanMessage:
    if isinstance(message, str):
        return HumanMessage(message)
    file = {"type": "image"} if is_image(message) else {"type": "file", "filename": "attached.pdf"}
    file |= {"base64": message["base64"], "mime_type": message["media_type"]}
    return HumanMessage([{"type": "text", "text": message["text"]}, file])


def _output(graph: Any, values: Any, messages: list[Any]) -> Any:
    if (typed := values.get("structured_response")) is not None:
        return typed
    if messages:
        return str(getattr(messages[-1], "text", messages[-1]))
    return {name: value for name, value in values.items() if name in graph.output_channels}


def _answered_beside_calls(messages: list[Any]) -> bool:
    """Tell whether the typed answer came beside other calls, and so could report them as done."""
    last = next((each for each in reversed(messages) if isinstance(each, AIMessage)), None)
    return bool(last and len(last.tool_calls) > 1)


async def _check_repeatable(session: Session, invoke: Any) -> None:
    """Start the waiting nodes again now, so that nobody approves a call that cannot be restored."""
    first, session.calls = session.calls, {}
    await invoke(None)
    for key in first.keys() - session.calls.keys():
        session.refuse(
            f"The graph gives {first[key].tool.name!r} other arguments each time that its node "
            "starts, so the tool did not run. Make ids and times in an earlier node."
        )


def _check_interrupted(session: Session, now: StateSnapshot) -> None:
    waiting = [task.id for task in now.tasks if task.interrupts]
    for key, call in session.calls.items():
        if not any(task in key for task in waiting):
            session.refuse(
                f"The code that calls {call.tool.name!r} caught the exception that makes the "
                "graph wait, so the tool did not run. Put `except GraphInterrupt: raise` first."
            )
