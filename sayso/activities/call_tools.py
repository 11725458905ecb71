"""Finding the tool of a stored call."""

import logging
from contextlib import AsyncExitStack
from dataclasses import replace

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
from sayso.ledger.calls.open_calls import CallState
from sayso.ledger.ledger import Ledger

log = logging.getLogger(__name__)


async def tool_of(
    ledger: Ledger,
    served: ServedAgent,
    call_id: str,
    call: Call,
    *,
    now: bool = False,
    stored: CallState | None = None,
) -> BaseTool | None:
    """Return a call's tool, or None if this worker lacks it. Raises `ServerDown`.

    An adopted agent is restored, to see that it still comes to the call. Give `stored`, the
    call's state, if the call is about to run.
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
    if stored:  # The tool will then be able to run in this session, with the same `deps`.
        approved_by = stored.approval.state.approved_by if stored.approval else ()
        ctx = replace(ctx, approved_by=list(approved_by), idempotency_key=stored.execution_id)
    session = Session(agent.adoption, ctx, past.saved, changes_in(at.ended), may_ask_model=False)
    async with AsyncExitStack() as stack:
        if held:
            await held.close()
            held.session = session
        else:
            await stack.enter_async_context(session)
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
