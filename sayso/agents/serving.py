"""Agents made ready for a worker, with their lifespans entered and their MCP servers connected."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sayso.agents.adopted.agent import AdoptedAgent
from sayso.agents.agent import Agent, described, with_sub_agents
from sayso.agents.cost_limits import check_prices
from sayso.agents.lifespans import entered
from sayso.agents.mcp.server import MCPServer
from sayso.agents.models.asking import check_settings, prepare
from sayso.agents.models.failures import ModelFailure
from sayso.agents.models.offered_tools import distinct_names
from sayso.agents.outputs import ANSWER_TOOL
from sayso.agents.tools.base import BaseTool, ToolContext, ToolsByName
from sayso.agents.tools.functions import ask_human
from sayso.agents.user_code import invoke, time_limit
from sayso.core.base import JsonObject
from sayso.core.errors import ConfigError
from sayso.core.runs.run import AgentInfo
from sayso.core.wording.text import describe

if TYPE_CHECKING:
    from sayso.agents.mcp.connection import Connection

log = logging.getLogger(__name__)

_FRESH_SECONDS = 60
_INSTRUCTIONS_SECONDS = 30


@dataclass
class Toolbox:
    """The tools that the model is offered in one turn, and the reasons why any are missing."""

    tools: dict[str, BaseTool]
    """Keyed by the name that the model uses."""
    outages: list[str] = field(default_factory=list)
    """A sentence for each server that is down and has no list of tools from earlier."""
    clashes: list[str] = field(default_factory=list)
    """A sentence for each server's tool that is left out, because its name is taken."""


@dataclass(frozen=True)
class ServedAgent:
    """An agent on one worker, with what its lifespan yielded and its MCP connections."""

    agent: Agent
    info: AgentInfo
    deps: Any
    connections: Sequence["Connection"]

    def aliases(self) -> dict[tuple[str, str], str]:
        """Give the model's name for each MCP tool, by its server and its own name."""
        return _aliases(self.connections)

    async def toolbox(self) -> Toolbox:
        """Gather the tools for a turn. A server that has gone down keeps the tools it last listed.

        If two names come to clash while the worker runs, the MCP server's tool is left out.
        """
        box = Toolbox(ToolsByName(self.agent.tools))
        refreshing = (connection.refresh(_FRESH_SECONDS) for connection in self.connections)
        failures = await asyncio.gather(*refreshing, return_exceptions=True)
        reserved = {ask_human.name, *([ANSWER_TOOL] if self.agent.output else [])}
        for connection, failure in zip(self.connections, failures, strict=True):
            if failure and not connection.listed:
                box.outages.append(f"{failure} Its tools cannot be used just now.")
            offered = {
                e["name"]: connection.server.offered_as(e["name"]) for e in connection.listed
            }
            names = distinct_names(offered, for_gemini="gemini" in self.info.model)
            for listed in connection.listed:
                name = names[listed["name"]]
                if (other := box.tools.get(name)) or name in reserved:
                    how = f", one by an alias of {other.name!r}" if other and other.aliases else ""
                    box.clashes.append(
                        f"Agent {self.agent.name!r} has two tools named {name!r}{how}. "
                        f"Give the MCP server {connection.server.name!r} a `prefix`."
                    )
                else:
                    box.tools[name] = _as_tool(connection, listed)
        return box

    async def tool(self, server: str | None, name: str, *, now: bool = False) -> BaseTool | None:
        """Find a call's tool, or return None if it is gone. Raises `ServerDown`.

        With `now`, the MCP server is asked for its tools again first.
        """
        if server is None:
            return self.agent.tools.get(name)
        for connection in self.connections:
            if connection.server.name == server:
                if now or not connection.listed:
                    await connection.refresh()
                listed = (each for each in connection.listed if each["name"] == name)
                return next((_as_tool(connection, each) for each in listed), None)
        return None

    async def instructions(self, ctx: ToolContext) -> str | None:
        """Return the instructions for a turn, or raise `ModelFailure`.

        An instructions function may be sync or async. A `LookupError`, `TypeError`,
        `AttributeError` or `NameError` from it fails the run at once, since a retry would not cure
        a bug or a missing key. Any other error is retried, like an outage of the model.
        """
        given, owner = self.agent.instructions, f"the instructions of {self.agent.name}"
        if not callable(given):
            return given
        try:
            async with time_limit(_INSTRUCTIONS_SECONDS, owner):
                text = await invoke(owner, given, ctx)
            if not isinstance(text, str | None):
                raise TypeError(f"they must be text, not a {type(text).__name__}")
        except Exception as error:
            is_permanent = isinstance(error, LookupError | TypeError | AttributeError | NameError)
            failure = f"The agent's `instructions` failed: {describe(error)}"
            raise ModelFailure(failure, retryable=not is_permanent) from None
        return text


@asynccontextmanager
async def served(
    top: Sequence[Agent], elsewhere: Collection[str] = ()
) -> AsyncIterator[dict[str, ServedAgent]]:
    """Make the agents and their sub-agents ready, or raise `ConfigError` with the cause.

    `elsewhere` names the agents to leave out, because another team's workers serve them.
    """
    agents = [agent for agent in with_sub_agents(top) if agent.name not in elsewhere]
    infos = [info for info in described(top) if info.name not in elsewhere]
    servers = dict.fromkeys(server for agent in agents for server in agent.servers)
    connections = {server: _connect(server) for server in servers}
    for agent in agents:
        if isinstance(agent, AdoptedAgent):
            continue
        check_settings(agent)
        # Importing a provider's SDK stalls the loop, so do it before any heartbeat is due.
        try:
            await asyncio.to_thread(prepare, agent)
        except ModelFailure as error:
            log.warning("Runs of the agent %s will fail. %s", agent.name, error)
    await asyncio.to_thread(check_prices, agents)
    async with AsyncExitStack() as stack:
        deps: dict[object, Any] = {None: None}
        for agent in agents:
            if agent.lifespan and agent.lifespan not in deps:
                opening = entered(agent.name, agent.lifespan)
                deps[agent.lifespan] = await stack.enter_async_context(opening)
            if isinstance(agent, AdoptedAgent):
                await stack.enter_async_context(agent.opened())
        for connection in connections.values():
            stack.push_async_callback(connection.close)
        ready = [
            ServedAgent(agent, info, deps[agent.lifespan], [connections[s] for s in agent.servers])
            for agent, info in zip(agents, infos, strict=True)
        ]
        for box in await asyncio.gather(*(each.toolbox() for each in ready)):
            for clash in box.clashes:
                raise ConfigError(clash)
        yield {each.agent.name: each for each in ready}


async def list_mcp_tools(top: Sequence[Agent]) -> dict[tuple[str, str], str]:
    """Connect briefly to the agents' MCP servers, and list their tools.

    Returns the model's name for each tool, keyed by (server, tool). A server that is down is logged
    and left out.
    """
    connections = []
    for server in dict.fromkeys(each for agent in with_sub_agents(top) for each in agent.servers):
        try:
            connections.append(_connect(server))
        except ConfigError as error:
            log.warning("%s", error)
    try:
        await asyncio.gather(*(each.refresh() for each in connections), return_exceptions=True)
    finally:
        await asyncio.gather(*(each.close() for each in connections))
    return _aliases(connections)


def _aliases(connections: Sequence["Connection"]) -> dict[tuple[str, str], str]:
    return {
        (connection.server.name, listed["name"]): connection.server.offered_as(listed["name"])
        for connection in connections
        for listed in connection.listed
    }


# The MCP SDK takes a second and 24 MB to import, so only a worker with an MCP server imports it.
def _connect(server: MCPServer) -> "Connection":
    from sayso.agents.mcp.connection import Connection

    return Connection(server)


def _as_tool(connection: "Connection", listed: JsonObject) -> BaseTool:
    from sayso.agents.mcp.tools import MCPTool

    return MCPTool(connection, listed)
