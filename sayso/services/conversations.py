"""Conversations: reading a run with its follow-ups, and going on from the end without a fork."""

from collections.abc import Sequence

from sayso.core import ids
from sayso.core.base import validated
from sayso.core.errors import Conflict
from sayso.core.people.principals import Principal
from sayso.core.runs.conversation import Link
from sayso.core.runs.run import NewRun, Run
from sayso.runtime.runtime import Runtime
from sayso.services.runs import as_seen, get_run, managed_run, start_run

_MOVED_ON = "The conversation has gone on meanwhile. Read what is new, and then send this again."


async def conversation(runtime: Runtime, viewer: Principal, id: str) -> list[Link]:
    """List the conversation that the run `id` is in, oldest first, as far as the viewer sees it."""
    await get_run(runtime, viewer, id)
    return await runtime.ledger.conversations.through(id, viewer)


async def runs_of(runtime: Runtime, viewer: Principal, links: Sequence[Link]) -> list[Run]:
    """Read the runs of some links that `conversation` gave for this viewer."""
    found = await runtime.ledger.conversations.runs([link.id for link in links])
    return [as_seen(found[link.id], viewer) for link in links]


async def follow_up(
    runtime: Runtime, caller: Principal, id: str, text: str, follow_ups: int = 0
) -> tuple[Run, bool]:
    """Follow up a run, unless it has more follow-ups than the caller knows of.

    Returns the new run, and whether this call started it. Raises `Conflict` with the code
    `continued` if another follow-up came first. Sending the same text again is safe.

    Callers who race derive the same id, and Temporal starts only one workflow under it. A check in
    the ledger alone would not do, because a run's row is written after its workflow has started.
    """
    await managed_run(runtime, caller, id, "follow it up")
    next_id = ids.follow_up_id(runtime.ledger.values.digest_key, id, follow_ups)
    new = validated(NewRun, {"input": text, "continues": id, "id": next_id})
    present = await runtime.ledger.conversations.follow_ups(id)
    if len(present) != follow_ups and next_id not in present:
        raise Conflict(_MOVED_ON, code="continued")
    try:
        return await start_run(runtime, caller, new)
    except Conflict as error:
        if error.code == "id_taken" or (error.code == "erased" and next_id in present):
            raise Conflict(_MOVED_ON, code="continued") from None
        raise
