"""Telling a person what came of their decision."""

from contextlib import suppress

from sayso.cli.terminal.printing import Printer
from sayso.cli.terminal.request_cards import CALL_TONES, status, tone_of
from sayso.client import Client, Decided
from sayso.core.errors import Unavailable
from sayso.core.limits import CALL_SECONDS
from sayso.core.requests.grants import given
from sayso.core.requests.state import Request
from sayso.core.wording import statements


async def report(
    printer: Printer,
    client: Client,
    decided: Decided,
    decision_id: str,
    giver: str | None,
    end_user: str | None = None,
) -> None:
    """Print what came of a decision. `giver` is the sender's name, if the decision had a grant."""
    request = decided.request
    vote = next((each for each in request.decisions if each.id == decision_id), None)
    if not decided.confirmed:
        printer.say(str(statements.queued()), "yellow")
        return
    if moved := next((each for each in request.reassignments if each.id == decision_id), None):
        printer.say(str(statements.of_reassignment(moved)), "green")
        return
    if not request.pending:
        printer.say(f"{request.id} is {status(request)}", tone_of(request.status))
        grants = [grant for grant in given(request, request) if grant.by == giver]
        for grant in grants:
            printer.say(statements.of_grant(grant))
            printer.say(f"To undo that, revoke {grant.id} with `sayso grants revoke`.", "dim")
        if giver and not grants:
            printer.say(statements.of_grant(None), "yellow")
        request = await with_its_call(client, request, end_user)
    if call := statements.of_call(request):
        printer.say(str(call), CALL_TONES[call.kind])
    elif request.pending:
        printer.say(str(statements.of_decision(request, vote, request.id)), "yellow")


async def with_its_call(client: Client, request: Request, end_user: str | None = None) -> Request:
    """Give an approved call a moment to end. The decision stands even if that cannot be read."""
    if request.approved_call_is_open:
        with suppress(Unavailable):
            return await client.get_request(request, wait_call=CALL_SECONDS, end_user=end_user)
    return request
