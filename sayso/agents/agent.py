"""`Agent`, the class that users define an agent with, and the checks on its arguments."""

import math
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from sayso.agents.lifespans import Lifespan
from sayso.agents.mcp.server import MCPServer
from sayso.agents.outputs import ANSWER_TOOL, OutputType
from sayso.agents.tools.base import TOOL_NAME, BaseTool, ToolContext, ToolsByName
from sayso.agents.tools.functions import Tool, ask_human
from sayso.core.addresses import check_url
from sayso.core.arguments.annotations import takes
from sayso.core.errors import ConfigError
from sayso.core.limits import MAX_LEVELS
from sayso.core.runs.run import AGENT_NAME, AgentInfo

if TYPE_CHECKING:
    from pydantic_ai.models import Model

Instructions = str | Callable[[ToolContext], str | Awaitable[str | None] | None]


class Agent:
    """A model with instructions and tools. Workers serve each `Agent` at the top level of a file.

    name: what rules, the inbox and `start_run` call the agent.
    model: a Pydantic AI model name, such as "openai:gpt-5.6", or a Pydantic AI model object.
    instructions: text, or a sync or async function that takes a `ToolContext` and returns text. The
        function is called before each turn.
    tools: functions (plain, or made with `tool`), `MCPServer`s, and other agents as sub-agents.
    max_steps: the most turns in one run. Each message that is sent to the run allows one more.
    base_url: the address of an OpenAI-compatible Chat Completions server that has `model`.
    api_key: the provider's key, in place of its environment variable. `base_url` and `api_key` go
        with a model's name, not with a model object.
    description: what the parent's model is told about this agent when it is a sub-agent.
    output_type: the type of the final answer. The validated answer is in `Run.result`, as JSON.
    lifespan: an async context manager function that each worker enters once. Tools, previews,
        lookups of facts and instructions get what it yields as `ctx.deps`. It is entered on the
        event loop of async tools, so sync tools use the value from other threads.
    token_limit: a run takes no further turn once it and its sub-agents have used more tokens.
    cost_limit: the same, in US dollars at list prices. Every model's price must be known.
    compaction: whether a conversation that outgrows the model's context window is shortened for
        the model. If not, the run fails.
    model_settings: Pydantic AI's settings, such as `temperature` and `max_tokens`. A model object
        keeps its own settings, except for the keys that are given here.

    Raises `ConfigError` if an argument is invalid.
    """

    def __init__(
        self,
        name: str,
        model: "str | Model",
        instructions: Instructions | None = None,
        tools: "Iterable[Callable[..., Any] | Agent | MCPServer]" = (),
        max_steps: int = 25,
        base_url: str | None = None,
        api_key: str | None = None,
        *,
        description: str | None = None,
        output_type: Any = None,
        lifespan: Lifespan | None = None,
        token_limit: int | None = None,
        cost_limit: float | None = None,
        compaction: bool = True,
        model_settings: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(name, str) or not re.fullmatch(AGENT_NAME, name):
            raise ConfigError(
                f"Agent {name!r} needs another name: up to 128 ASCII letters, digits, dots, "
                "underscores and hyphens, starting with a letter or digit."
            )
        owner = f"Agent {name!r}"
        check_model(owner, model, base_url, api_key)
        if not (isinstance(instructions, str | None) or takes(instructions, 1)):
            raise ConfigError(
                f"{owner}: `instructions` must be one string, or a function of one `ctx`."
            )
        if not (lifespan is None or takes(lifespan, 0)) or hasattr(lifespan, "__aenter__"):
            raise ConfigError(
                f"{owner}: `lifespan` must be an async context manager function with no "
                "parameters. Give the function, and do not call it."
            )
        if not isinstance(description, str | None):
            raise ConfigError(f"{owner}: `description` must be one string.")
        if not isinstance(model_settings, Mapping | None):
            raise ConfigError(f'{owner}: `model_settings` is a dict, such as {{"temperature": 0}}.')
        if not isinstance(compaction, bool):
            raise ConfigError(f"{owner}: `compaction` must be True or False.")
        _check_count(owner, "max_steps", max_steps)
        if token_limit is not None:
            _check_count(owner, "token_limit", token_limit)
        is_amount = isinstance(cost_limit, int | float) and not isinstance(cost_limit, bool)
        if cost_limit is not None and not (is_amount and 0 < cost_limit < math.inf):
            raise ConfigError(
                f"{owner}: `cost_limit` must be a number of dollars above 0, not {cost_limit!r}."
            )
        self.name = name
        self.model = model
        self.instructions = instructions
        self.tools, self.servers = _split_tools(owner, tools)
        self.max_steps = max_steps
        self.base_url = base_url
        self.description = description
        self.output = None if output_type in (None, str) else OutputType(owner, output_type)
        self.lifespan = lifespan
        self.token_limit = token_limit
        self.cost_limit = cost_limit
        self.compaction = compaction
        self.model_settings = dict(model_settings or {})
        self._api_key = api_key
        self._resolved: Model | None = None
        if self.output and ANSWER_TOOL in self.tools:
            raise ConfigError(
                f"{owner} has two tools named {ANSWER_TOOL!r}: `output_type` takes that name."
            )
        _check_aliases(owner, self.tools, [ask_human.name, *[ANSWER_TOOL] * bool(self.output)])
        with_sub_agents([self])

    def __repr__(self) -> str:
        return f"<Agent {self.name}>"

    @property
    def sub_agents(self) -> "list[Agent]":
        """The agents that are among this agent's tools."""
        return [tool.agent for tool in self.tools.values() if isinstance(tool, SubAgent)]

    def info(self) -> AgentInfo:
        """Describe the agent for the ledger and for checks of the config."""
        return AgentInfo(
            name=self.name,
            model=self.model if isinstance(self.model, str) else self.model.model_name,
            tools=tuple(tool.info() for tool in self.tools.values()),
            servers=tuple(server.name for server in self.servers),
            sub_agents=tuple(agent.name for agent in self.sub_agents),
            token_limit=self.token_limit,
            cost_limit=self.cost_limit,
        )


_Task = Annotated[
    str, Field(min_length=1, description="All that it needs to know. It sees nothing else.")
]


class SubAgent(Tool[..., str]):
    """An agent that is used as another agent's tool. A call to it starts a child run.

    The function `delegate` is never run. It exists only to give the tool a name and a schema.

    A sub-agent can be started directly only if it is also at the top level of the file. Two agents
    that are given the same `lifespan` function share the resource that it yields.
    """

    def __init__(self, agent: Agent) -> None:
        def delegate(task: _Task) -> str:
            raise RuntimeError("A sub-agent runs only as a run of its own.")

        if not TOOL_NAME.fullmatch(agent.name):
            raise ConfigError(
                f"The sub-agent {agent.name!r} has a name that model providers refuse for a tool. "
                "Use up to 64 ASCII letters, digits, underscores and hyphens."
            )
        delegate.__name__ = agent.name
        delegate.__doc__ = agent.description or f"Give the agent {agent.name} a task."
        super().__init__(delegate, requires_approval=False)
        self.agent = agent


def with_sub_agents(agents: Iterable[Agent]) -> list[Agent]:
    """List the agents and their sub-agents at every depth, each once.

    Raises `ConfigError` for a cycle, too many levels, or two agents with the same name.
    """
    found: dict[str, Agent] = {}

    def visit(agent: Agent, above: list[str]) -> None:
        path = " -> ".join([*above, agent.name])
        if agent.name in above:
            raise ConfigError(f"The agents go in a cycle: {path}. None may work for itself.")
        if len(above) == MAX_LEVELS:
            raise ConfigError(f"The agents are over {MAX_LEVELS} levels deep: {path}.")
        if found.setdefault(agent.name, agent) is not agent:
            raise ConfigError(f"There are two agents named {agent.name!r}. Rename one.")
        for below in agent.sub_agents:
            visit(below, [*above, agent.name])

    for agent in agents:
        visit(agent, [])
    return list(found.values())


def described(agents: Iterable[Agent]) -> list[AgentInfo]:
    """Describe the agents and their sub-agents. Only the agents given here are `startable`."""
    top = list(agents)
    return [agent.info().but(startable=agent in top) for agent in with_sub_agents(top)]


def _check_aliases(owner: str, tools: Mapping[str, BaseTool], built_in: list[str]) -> None:
    """Refuse an alias that could mean two tools, since an approved call might run the wrong one."""
    taken = dict.fromkeys((*tools, *built_in), "the name of another tool")
    for tool in tools.values():
        for alias in tool.aliases:
            if alias in taken:
                raise ConfigError(
                    f"{owner}: {tool.name!r} has the alias {alias!r}, which is {taken[alias]}. "
                    "A call under that name could mean either. Remove the alias."
                )
            taken[alias] = f"also an alias of {tool.name!r}"


def _check_count(owner: str, option: str, count: object) -> None:
    if type(count) is not int or count < 1:
        raise ConfigError(f"{owner}: `{option}` must be 1 or more, not {count!r}.")


def check_model(owner: str, model: Any, base_url: str | None, api_key: str | None) -> None:
    """Raise `ConfigError` if the arguments that name a model are malformed or conflict."""
    if not isinstance(model, str):
        if not (hasattr(model, "request") and hasattr(model, "model_name")):
            raise ConfigError(
                f'{owner}: `model` must be a name such as "openai:gpt-5.6" or a Pydantic AI '
                f"model, not a {type(model).__name__}."
            )
        if base_url is not None or api_key is not None:
            raise ConfigError(
                f"{owner}: `base_url` and `api_key` go with a model's name. "
                "Set them on the model object's provider instead."
            )
    elif not model.strip():
        raise ConfigError(f'{owner}: `model` is empty. Name one, such as "openai:gpt-5.6".')
    if base_url is not None:
        try:
            check_url(str(base_url))
        except ValueError as error:
            raise ConfigError(f"{owner}: `base_url` {error}.") from None


def _split_tools(owner: str, given: Iterable[Any]) -> tuple[dict[str, BaseTool], list[MCPServer]]:
    """Return the functions and sub-agents by name, and the MCP servers."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise ConfigError(f"{owner}: `tools` must be a list of functions.")
    tools = ToolsByName()
    servers: list[MCPServer] = []
    for each in given:
        if isinstance(each, MCPServer):
            if any(each.name == other.name for other in servers):
                raise ConfigError(f"{owner} has two MCP servers named {each.name!r}. Rename one.")
            servers.append(each)
            continue
        try:
            made = SubAgent if isinstance(each, Agent) else Tool
            tool = each if isinstance(each, Tool) else made(each)
        except ConfigError as error:
            raise ConfigError(f"{owner}: {error}") from error
        if tool.name == ask_human.name and tool is not ask_human:
            raise ConfigError(
                f"{owner} has a tool of its own named 'ask_human', which is built in. "
                "Rename it, or use `from sayso import ask_human`."
            )
        if tool.name in tools:
            raise ConfigError(f"{owner} has two tools named {tool.name!r}. Rename or remove one.")
        tools[tool.name] = tool
    return tools, servers
