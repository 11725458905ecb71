"""Sending a message to a run, and reading its conversation."""

import uuid

from sayso.core.people import Principal
from sayso.core.runs import Cursor, Page
from sayso.core.transcript import Message, NewMessage
from sayso.runtime.runtime import Runtime
from sayso.services.runs import starter, steered_run


async def tell(
    runtime: Runtime, caller: Principal, id: str, new: NewMessage
) -> tuple[Message, bool]:
    """Store a message for the run's next turn. Return it, and whether this call stored it.

    It needs no signal: a turn reads the ledger, and no answer ends a run with a message unread.
    """
    run = await steered_run(runtime, caller, id, "send it a message")
    above = await runtime.ledger.sub_runs.above(id)
    agent = above[-1].agent if above else run.agent
    starter(runtime, caller, agent, None)  # The config may have taken the agent from it.
    message_id = new.id or f"msg_{uuid.uuid4().hex[:20]}"
    return await runtime.ledger.messages.add(id, message_id, caller.name, new.text)


async def transcript(
    runtime: Runtime, caller: Principal, id: str, limit: int, cursor: Cursor
) -> Page[Message]:
    await steered_run(runtime, caller, id, "read its transcript")
    return await runtime.ledger.transcripts.page(id, limit, cursor)
