"""`sayso reveal`."""

from typing import Annotated

import typer

from sayso.cli.api_session import Session
from sayso.cli.commands.requests.decide import RequestId
from sayso.cli.options import As, DevDir, Json
from sayso.cli.terminal.printing import Printer, print_json
from sayso.cli.terminal.request_cards import revealed_lines


def reveal(
    id: RequestId,
    revision: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="The revision that you read. The reveal is refused if there is a newer one.",
        ),
    ] = None,
    as_json: Json = False,
    name: As = None,
    data_dir: DevDir = None,
) -> None:
    """Print the values that Sayso masked by a guess in a request that you can vote on.

    The request's timeline records that you revealed them. A declared secret stays masked.
    """
    revealed = Session(name, data_dir).run(lambda client: client.reveal(id, revision=revision))
    if as_json:
        print_json(revealed)
    else:
        printer = Printer()
        printer.write(revealed_lines(printer, revealed))
