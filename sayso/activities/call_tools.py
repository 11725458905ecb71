"""Finding the tool of a stored call."""

import logging
from contextlib import nullcontext
from dataclasses import replace

from sayso.activities.adopted import changes_in
from sayso.activities.conversation import saved_state
from sayso.activities.live_session import live
from sayso.activities.tool_contexts import tool_context
from sayso.agents.adopted.agent import AdoptedAgent
from sayso.agents.adopted.session import Session
from sayso.agents.adopted.tools import RestoredTool
from sayso.agents.models.failures import ModelFailure
from sayso.agents.serving import ServedAgent
from sayso.agents.tools.base import BaseTool, ToolContext
from sayso.core.calls.verdicts import Call
from sayso.core.errors import Unavailable
from sayso.core.masking.masks import scrub
from sayso.ledger.calls.open_calls import CallState
from sayso.ledger.ledger import Ledger

log = logging.getLogger(__name__)


def context_for_running(
    ledger: Ledger, served: ServedAgent, stored: CallState, call: Call
) -> ToolContext:
    """Return the `ctx` that a stored call's tool runs with, apart from any `answers`."""
    return replace(
        tool_context(ledger, served, str(stored.row.run_id), call),
        approved_by=list(stored.approval.state.approved_by if stored.approval else ()),
        idempotency_key=stored.execution_id,
    )


async def tool_of(
    ledger: Ledger, served: ServedAgent, stored: CallState, call: Call, *, now: bool = False
) -> BaseTool | None:
    """Return a call's tool, or None if this worker lacks it. Raises `ServerDown`.

    An adopted agent is restored, to see that it still comes to the call.
    """
    if not isinstance(served.agent, AdoptedAgent):
        return await served.tool(call.server, call.tool, now=now)
    agent, row, held = served.agent.adoption, stored.row, live.get(None)
    if held and row.id in held.tools:
        return held.tools[row.id]
    at = await ledger.turns.at_call(row, with_results=agent.deps is not None)
    if not (saved := saved_state(at.entries)) or saved["framework"] != agent.kind:
        return None
    # With the `ctx` that the tool will get, the tool can run in this same session.
    ctx = context_for_running(ledger, served, stored, call)
    session = Session(agent, ctx, saved, changes_in(at.ended), may_ask_model=False)
    if held:
        await held.close()
        held.session = session
    async with nullcontext() if held else session:
        try:
            await session.advance({})
        except ModelFailure as failure:
            secrets = (secret for entry in at.entries for secret in entry.secrets)
            cause = scrub(f"The agent {agent.name} could not be restored. {failure}", secrets)
            if failure.retryable:
                raise Unavailable(cause) from None
            log.warning("%s", cause)
            return None
    found = session.calls.get(saved["calls"][row.position])
    if not found or found.tool.name != call.tool:
        return None
    tool = RestoredTool(session, found)
    if len(saved["calls"]) > 1 and session.deps.has_own_data:
        tool.alone_after = len(at.ended)
    return tool
