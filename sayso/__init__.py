"""AI agents whose risky tool calls wait for a person."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sayso.agents.agent import Agent as Agent
    from sayso.agents.tools import Ask as Ask
    from sayso.agents.tools import ToolContext as ToolContext
    from sayso.agents.tools import ToolResult as ToolResult
    from sayso.agents.tools import ask_human as ask_human
    from sayso.agents.tools import tool as tool
    from sayso.client import Client as Client
    from sayso.client import SyncClient as SyncClient
    from sayso.core.errors import SaysoError as SaysoError

# Exports are lazy because the workflow sandbox runs this file again for every workflow.
_HOMES = {
    "Agent": "sayso.agents.agent",
    "Ask": "sayso.agents.tools",
    "ToolContext": "sayso.agents.tools",
    "ToolResult": "sayso.agents.tools",
    "ask_human": "sayso.agents.tools",
    "tool": "sayso.agents.tools",
    "Client": "sayso.client",
    "SyncClient": "sayso.client",
    "SaysoError": "sayso.core.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sayso' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
