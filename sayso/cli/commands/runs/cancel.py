"""`sayso cancel`."""

from typing import Annotated

import typer

from sayso.cli.api_session import Session, Status
from sayso.cli.options import As, DevDir, Json
from sayso.cli.terminal.printing import Printer, print_json
from sayso.core.errors import NotFound


def cancel(
    id: Annotated[str, typer.Argument(metavar="ID", help="The run's id.")],
    as_json: Json = False,
    name: As = None,
    data_dir: DevDir = None,
) -> None:
    """Cancel a run, with its sub-agents and its pending requests.

    A tool with effects that has already started is not stopped. The command then exits with 3, and
    the run ends once that tool has finished.
    """
    session = Session(name, data_dir)
    try:
        run = session.run(lambda client: client.cancel_run(id))
    except NotFound as error:
        if not id.startswith("req_"):
            raise
        instead = session.command("reject", id, "--stop-run")
        raise NotFound(f"{error} That looks like a request's id. Try: {instead}") from None
    if as_json:
        print_json({**run.model_dump(mode="json"), "confirmed": run.ended})
    elif run.ended:
        Printer().say(f"{run.id} is cancelled")
    else:
        Printer().say(
            f"{run.id} is cancelled, and nothing more will start. It ends once its running tool "
            "has finished.",
            "yellow",
        )
    raise typer.Exit(Status.DONE if run.ended else Status.QUEUED)
