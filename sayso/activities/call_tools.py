"""Finding the tool of a stored call."""

from sayso.agents.serving import ServedAgent
from sayso.agents.tools.base import BaseTool
from sayso.core.calls.verdicts import Call
from sayso.ledger.ledger import Ledger


async def tool_of(
    ledger: Ledger, served: ServedAgent, call_id: str, call: Call, *, now: bool = False
) -> BaseTool | None:
    """Return a call's tool, or None if this worker lacks it. Raises `ServerDown`."""
    return await served.tool(call.server, call.tool, now=now)
