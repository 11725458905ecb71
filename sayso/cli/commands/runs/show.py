"""`sayso show`."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Annotated

import typer

from sayso.cli.api_session import Session, collect
from sayso.cli.options import As, DevDir, Json
from sayso.cli.terminal import request_cards, run_cards
from sayso.cli.terminal.message_cards import message_lines
from sayso.cli.terminal.printing import Printer, print_json
from sayso.client import Client
from sayso.core.errors import NotFound
from sayso.core.people.principals import Principal
from sayso.core.requests.reassigning import movable
from sayso.core.requests.state import Request
from sayso.core.runs.run import Run


def show(
    id: Annotated[str, typer.Argument(metavar="ID", help="A run's id, or a request's.")],
    messages: Annotated[
        int,
        typer.Option(
            min=0, metavar="N", help="How many messages to show of what led to a request."
        ),
    ] = 20,
    as_json: Json = False,
    name: As = None,
    data_dir: DevDir = None,
) -> None:
    """Show a run or a request in full, with its timeline.

    A request comes with what changed in each revision, the conversation that led to it, and what
    became of its call. With --json, the API's object has the timeline added as `events`.
    """
    session, printer = Session(name, data_dir), Printer()

    async def look(client: Client) -> None:
        found = await _find(client, id)
        is_run = isinstance(found, Run)
        events = await (client.run_events(id) if is_run else client.request_events(id))
        if as_json:
            print_json({**found.model_dump(mode="json"), "events": events})
            return
        if isinstance(found, Run):
            lines = run_cards.run_card(printer, found)
            for below in (await client.list_runs(parent_id=id, limit=500)).items[::-1]:
                lines += printer.field("Sub-agent", f"{below.agent}, {below.status}: {below.id}")
            pending = await client.list_requests(status="pending", run_id=id, limit=500)
            steps = [session.command("show", request.id) for request in pending.items]
            heading = "It waits for"
        else:
            lines = request_cards.request_card(printer, found)
            lines += await _conversation(printer, client, found, messages)
            steps, heading = _ways_to_decide(session, found, await client.me()), "To decide"
        lines += ["", *printer.text("Timeline", "bold"), *run_cards.timeline(printer, events)]
        if steps:
            lines += ["", *printer.text(heading, "bold"), *(f"  {step}" for step in steps)]
        printer.write(lines)

    session.run(look)


async def _find(client: Client, id: str) -> Run | Request:
    # Callers may choose their own ids, so the prefix says only where to look first.
    readers: list[Callable[[str], Awaitable[Run | Request]]] = [client.get_run, client.get_request]
    for read in reversed(readers) if id.startswith("req_") else readers:
        with suppress(NotFound):
            return await read(id)
    raise NotFound(f"There is no run or request {id!r} that you may see.")


async def _conversation(printer: Printer, client: Client, request: Request, most: int) -> list[str]:
    """Lay out what led to a request, unless that is only the task and turn that its card shows."""
    if not (most and request.run_id):
        return []
    page = await collect(partial(client.request_conversation, request), most)
    if len(page) <= 2 and not page.next_cursor:
        return []
    lines = ["", *printer.text("Conversation", "bold")]
    if page.next_cursor:
        lines += printer.field("", "For earlier messages, raise --messages.", "dim")
    return lines + [line for each in page.items[::-1] for line in message_lines(printer, each)]


def _ways_to_decide(session: Session, request: Request, me: Principal) -> list[str]:
    can = request_cards.can(request, me)
    revision = [f"--revision {request.revision}"] if request.revision > 1 else []
    answer = "--value JSON" if request.has_form or request.multiple else "TEXT"
    offers = [
        (can.reject and request.guesses, session.command("reveal", request.id, *revision)),
        (can.approve, session.command("approve", request.id, *revision)),
        (can.reply, session.command("reply", request.id, answer)),
        (can.reply and request.has_form, session.command("review")),
        (can.reject, session.command("reject", request.id, "--reason TEXT")),
        (
            request.pending and movable(request, me),
            session.command("reassign", request.id, "--to PERSON"),
        ),
    ]
    return [line for offered, line in offers if offered]
