"""Showing requests to deputies, who vote in the place of someone who is away.

After saving a request, Sayso looks for its approvers' deputies. After saving an absence, Sayso
looks for the absent person's requests. So if a request and an absence are saved at the same time,
whichever is saved second finds the other.
"""

from sayso.core.people.principals import Principal
from sayso.ledger.access.people import stood_for
from sayso.runtime.runtime import Runtime

_AT_ONCE = 100


async def show_request(runtime: Runtime, id: str) -> None:
    """Show a request that has just been saved to the deputies of its approvers."""
    roster = await runtime.people.fresh()
    state = await runtime.ledger.requests.state(id) if roster.deputies else None
    if not (state and state.pending):
        return
    if deputies := [each for each in roster.deputies if stood_for(state, each)]:
        # The request's own notice usually reaches its deputies. After a reassignment no such notice
        # is sent, so they need one of their own.
        await runtime.ledger.people.show([state.id], deputies, bool(state.reassignments))


async def show_waiting(runtime: Runtime, deputy: Principal) -> None:
    """Show a deputy the pending requests on which they can fill a seat, and notify them."""
    ids = await runtime.ledger.people.unseen_by(deputy)
    for start in range(0, len(ids), _AT_ONCE):
        await runtime.ledger.people.show(ids[start : start + _AT_ONCE], [deputy], True)
