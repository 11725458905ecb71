"""`sayso tell` and `sayso transcript`."""

import sys
from functools import partial
from typing import Annotated

import typer

from sayso.cli.api_session import Session, collect
from sayso.cli.options import As, DevDir, Files, Json
from sayso.cli.terminal.message_cards import message_lines
from sayso.cli.terminal.printing import Printer, print_json
from sayso.core.errors import Conflict, Unavailable

RunId = Annotated[str, typer.Argument(metavar="RUN", help="The run's id.")]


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
    files: Files = None,
    as_json: Json = False,
    name: As = None,
    data_dir: DevDir = None,
) -> None:
    """Send a message to a run. The model reads it at its next turn, and it decides nothing."""
    session = Session(name, data_dir)
    try:
        message = session.run(lambda client: client.tell(run, text, id=id, files=files or ()))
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
        printer.write(line for message in page for line in message_lines(printer, message))
