"""`adopt`, and the agent that it returns."""

import importlib
from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager
from datetime import timedelta
from typing import Any

from sayso.agents.adopted.framework import Framework
from sayso.agents.adopted.session import Adoption
from sayso.agents.adopted.tools import AdoptedTool
from sayso.agents.agent import Agent
from sayso.agents.lifespans import Lifespan, entered
from sayso.agents.tools.base import DEFAULT_TIMEOUT, ToolContext, timeout_of
from sayso.agents.tools.foreign import misspellings
from sayso.core.arguments.annotations import takes
from sayso.core.errors import ConfigError
from sayso.core.runs.run import AgentInfo

# Each framework's module, by the package and the name of a base class of its agents.
_FRAMEWORKS = {
    ("pydantic_ai", "AbstractAgent"): "pydantic_ai",
    ("agents", "Agent"): "openai_agents",
    ("langgraph", "Pregel"): "langgraph",
    ("langgraph", "StateGraph"): "langgraph",
}


class AdoptedAgent(Agent):
    """An agent whose loop is another framework's. `adopt` makes one."""

    framework: Framework
    adoption: Adoption

    def info(self) -> AgentInfo:
        found = {tool.name for tool in self.framework.tools}
        has_more = self.framework.has_unlisted_tools or found != self.tools.keys()
        return super().info().but(has_unlisted_tools=has_more)

    def opened(self) -> AbstractAsyncContextManager[object]:
        return entered(self.name, self.framework.opened, "connecting to its servers")


def adopt(
    agent: Any,
    name: str | None = None,
    *,
    read_only: Collection[str] = (),
    idempotent: Collection[str] = (),
    secret: Collection[str] = (),
    deps: Callable[[ToolContext], Any] | None = None,
    lifespan: Lifespan | None = None,
    timeout: float | str | timedelta = DEFAULT_TIMEOUT,
    description: str | None = None,
    max_steps: int = 25,
    token_limit: int | None = None,
    cost_limit: float | None = None,
) -> Agent:
    """Make a Sayso agent from an agent of Pydantic AI, the OpenAI Agents SDK or LangGraph.

    agent: a Pydantic AI `Agent`, an OpenAI Agents SDK `Agent`, a LangChain agent or a LangGraph
        graph. It is not changed.
    name: what rules, the inbox and `start_run` call the agent. By default, the agent's own name.
    read_only: the names of tools that change nothing. They are allowed when no rule matches.
    idempotent: the names of tools that are harmless to run twice, and so may be retried.
    secret: the names of arguments, or of fields inside them, to mask in every tool's calls.
    deps: a sync or async function that takes a `ToolContext`, and returns the agent's dependencies
        or context. It is called several times in a run, so it should be quick. By default the
        agent gets what `lifespan` yielded, or None.
    timeout: how long each tool may run, in seconds or as "90s". Ten minutes by default.

    The other arguments are as for `Agent`. Raises `ConfigError` if an argument is invalid, or if
    the agent has a tool that cannot be gated.
    """
    kind = _kind_of(agent)
    if (name := name or getattr(agent, "name", None)) in (None, "LangGraph"):
        raise ConfigError('The agent has no name. Give one, as in adopt(agent, name="support").')
    owner = f"Agent {name!r}"
    if not (deps is None or takes(deps, 1)):
        raise ConfigError(
            f"{owner}: `deps` must be a function of one `ctx`, as in deps=lambda ctx: Deps(...)."
        )
    reads = _names(owner, "read_only", read_only)
    module = importlib.import_module(f"{__package__}.frameworks.{kind}")
    framework: Framework = module.Adopted(agent, reads)
    if framework.refusals:
        refusals = "\n".join(f"- {each}" for each in dict.fromkeys(framework.refusals))
        raise ConfigError(f"{owner} cannot be adopted as it is:\n{refusals}")
    adopted = AdoptedAgent(
        str(name),
        framework.model,
        max_steps=max_steps,
        description=description,
        lifespan=lifespan,
        token_limit=token_limit,
        cost_limit=cost_limit,
    )
    adopted.framework = framework
    adopted.adoption = adoption = Adoption(
        name=adopted.name,
        kind=kind,
        run=framework.run,
        deps=deps,
        read_only=reads,
        idempotent=_names(owner, "idempotent", idempotent),
        secret=_names(owner, "secret", secret),
        timeout=timeout_of(owner, timeout),
        max_steps=max_steps,
    )
    # If two sub-agents have different tools of one name, only a call shows which tool is meant.
    last = {tool.name: tool for tool in framework.tools}
    unclear = {tool.name for tool in framework.tools if tool.schema != last[tool.name].schema}
    adopted.tools = {n: AdoptedTool(adoption, tool) for n, tool in last.items() if n not in unclear}
    # If some tools are found only as the agent runs, a name may be one of theirs.
    if not framework.has_unlisted_tools:
        schemas = [(tool.name, tool.schema) for tool in framework.tools]
        for fault in misspellings(adoption, schemas, framework.callbacks):
            raise ConfigError(f"{owner}: `adopt` {fault}")
    return adopted


def _kind_of(agent: Any) -> str:
    for base in type(agent).__mro__:
        if kind := _FRAMEWORKS.get((base.__module__.partition(".")[0], base.__name__)):
            return kind
    if isinstance(agent, Agent):
        raise ConfigError(f"Agent {agent.name!r} is a Sayso agent already, so needs no adopting.")
    raise ConfigError(
        f"A {type(agent).__name__} cannot be adopted. Give a Pydantic AI Agent, an OpenAI Agents "
        "SDK Agent, a LangChain agent from create_agent, or a LangGraph graph."
    )


def _names(owner: str, option: str, given: Any) -> frozenset[str]:
    names = [given] if isinstance(given, str) else given
    if not (isinstance(names, list | tuple | set) and all(isinstance(n, str) for n in names)):
        example = "card_number" if option == "secret" else "find_order"
        raise ConfigError(f'{owner}: `{option}` lists names, as in {option}=["{example}"].')
    return frozenset(names)
