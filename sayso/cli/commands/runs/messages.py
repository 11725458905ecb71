"""`sayso tell` and `sayso transcript`."""

import sys
from functools import partial
from typing import Annotated

import typer

from sayso.cli.api_session import Session, collect
from sayso.cli.options import As, DevDir, Json
from sayso.cli.terminal.printing import Printer, print_json
from sayso.core.errors import Conflict, Unavailable
from sayso.core.runs.transcript import Message
from sayso.core.wording.text import visible_json

RunId = Annotated[str, typer.Argument(metavar="RUN", help="The run's id.")]
_SPEAKERS = {"assistant": "Agent", "tool": "Result"}


def tell(
    run: RunId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What the agent should know.")],
    id: Annotated[
        str | None,
        typer.Option(
            "--id",
            metavar="ID",
            help="An id for the message, which makes the command safe to repeat.",
        ),
    ] = None,
    as_json: Json = False,
    name: As = None,
    data_dir: DevDir = None,
) -> None:
    """Send a message to a run. The model reads it at its next turn, and it decides nothing."""
    session = Session(name, data_dir)
    try:
        message = session.run(lambda client: client.tell(run, text, id=id))
    except Conflict as error:
        if error.code != "ended" or "top_run_id" in error.extra:
            raise
        raise Conflict(f"{error}\n  {session.command('run --continue', run, 'TEXT')}") from None
    except Unavailable as error:
        again = f"To be sure of one message only, send it again with: --id {error.extra['id']}"
        raise Unavailable(f"{str(error).rstrip('.')}. {again}") from None
    if as_json:
        print_json(message)
    else:
        Printer().say("Sent. The agent reads it at its next turn, once nothing waits for a person.")


def transcript(run: RunId, as_json: Json = False, name: As = None, data_dir: DevDir = None) -> None:
    """Print a run's conversation, with secrets masked."""
    session, printer = Session(name, data_dir), Printer()
    page = session.run(lambda client: collect(partial(client.transcript, run), sys.maxsize))
    if as_json:
        print_json(page)
    else:
        printer.write(line for message in page for line in _lines(printer, message))


def _lines(printer: Printer, message: Message) -> list[str]:
    lines = printer.quote(_SPEAKERS.get(message.role, message.by or "Input"), message.text)
    if not message.read:
        lines += printer.field("", "The agent has not read this.", "yellow")
    for call in message.calls:
        given = call.question or visible_json(call.arguments or {})
        lines += printer.quote("Call", f"{call.tool} {given}")
    return lines
