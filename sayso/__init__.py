"""AI agents whose risky tool calls wait for a person.

`Agent`, `tool` and `MCPServer` define an agent that Sayso runs, and `adopt` takes one that was
written for another framework. `Client` and `SyncClient` start runs, decide requests, and ask for
approval on behalf of code that runs elsewhere. `sayso.testing` tests an agent, and `sayso.temporal`
asks for approval from a workflow of your own.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sayso.agents.adopted.agent import adopt as adopt
    from sayso.agents.agent import Agent as Agent
    from sayso.agents.mcp.server import MCPServer as MCPServer
    from sayso.agents.tools.base import File as File
    from sayso.agents.tools.functions import Ask as Ask
    from sayso.agents.tools.functions import ToolContext as ToolContext
    from sayso.agents.tools.functions import ToolResult as ToolResult
    from sayso.agents.tools.functions import ask_human as ask_human
    from sayso.agents.tools.functions import tool as tool
    from sayso.client import Client as Client
    from sayso.client import SyncClient as SyncClient
    from sayso.core.calls.external import Approved as Approved
    from sayso.core.calls.external import Refused as Refused
    from sayso.core.errors import ConfigError as ConfigError
    from sayso.core.errors import Conflict as Conflict
    from sayso.core.errors import Forbidden as Forbidden
    from sayso.core.errors import Invalid as Invalid
    from sayso.core.errors import NotFound as NotFound
    from sayso.core.errors import SaysoError as SaysoError
    from sayso.core.errors import TooLarge as TooLarge
    from sayso.core.errors import Unauthorized as Unauthorized
    from sayso.core.errors import Unavailable as Unavailable
    from sayso.core.requests.state import Request as Request
    from sayso.core.runs.run import Run as Run

# Exports are lazy so that a command, or a workflow's sandbox, imports only what it uses.
_HOMES = {
    "Agent": "sayso.agents.agent",
    "Ask": "sayso.agents.tools.functions",
    "File": "sayso.agents.tools.base",
    "MCPServer": "sayso.agents.mcp.server",
    "ToolContext": "sayso.agents.tools.functions",
    "ToolResult": "sayso.agents.tools.functions",
    "adopt": "sayso.agents.adopted.agent",
    "ask_human": "sayso.agents.tools.functions",
    "tool": "sayso.agents.tools.functions",
    "Client": "sayso.client",
    "SyncClient": "sayso.client",
    "ConfigError": "sayso.core.errors",
    "Conflict": "sayso.core.errors",
    "Forbidden": "sayso.core.errors",
    "Invalid": "sayso.core.errors",
    "NotFound": "sayso.core.errors",
    "SaysoError": "sayso.core.errors",
    "TooLarge": "sayso.core.errors",
    "Unauthorized": "sayso.core.errors",
    "Unavailable": "sayso.core.errors",
    "Approved": "sayso.core.calls.external",
    "Refused": "sayso.core.calls.external",
    "Request": "sayso.core.requests.state",
    "Run": "sayso.core.runs.run",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sayso' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
