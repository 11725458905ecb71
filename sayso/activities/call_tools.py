"""Finding the tool of a stored call."""

import logging

from sayso.activities.adopted import changes_in
from sayso.activities.conversation import Conversation
from sayso.activities.live_session import live
from sayso.agents.adopted.agent import AdoptedAgent
from sayso.agents.adopted.session import Session
from sayso.agents.adopted.tools import RestoredTool
from sayso.agents.models.failures import ModelFailure
from sayso.agents.serving import ServedAgent
from sayso.agents.tools.base import BaseTool
from sayso.core.calls.verdicts import Call
from sayso.core.errors import Unavailable
from sayso.core.masking.masks import scrub
from sayso.ledger.ledger import Ledger

log = logging.getLogger(__name__)


async def tool_of(
    ledger: Ledger, served: ServedAgent, call_id: str, call: Call, *, now: bool = False
) -> BaseTool | None:
    """Return a call's tool, or None if this worker lacks it. Raises `ServerDown`.

    An adopted agent is restored, to see that it still comes to the call.
    """
    if not isinstance(agent := served.agent, AdoptedAgent):
        return await served.tool(call.server, call.tool, now=now)
    if (held := live.get(None)) and call_id in held.tools:
        return held.tools[call_id]
    at = await ledger.turns.at_call(call_id)
    past = Conversation().plus(at.entries)
    if not past.saved or past.saved["framework"] != agent.adoption.kind:
        return None
    ctx = served.context(at.run_id, call.started_by, call.context)
    async with Session(
        agent.adoption, ctx, past.saved, changes_in(at.ended), may_ask_model=False
    ) as session:
        try:
            await session.advance({})
        except ModelFailure as failure:
            cause = scrub(f"The agent {agent.name} could not be restored. {failure}", past.secrets)
            if failure.retryable:
                raise Unavailable(cause) from None
            log.warning("%s", cause)
            return None
    found = session.calls.get(past.saved["calls"][at.position])
    return RestoredTool(session, found) if found and found.tool.name == call.tool else None
