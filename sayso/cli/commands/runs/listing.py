"""`sayso runs`."""

from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any

import typer

from sayso.cli.api_session import Session, collect
from sayso.cli.lists import print_page, status_option
from sayso.cli.options import AgentFilter, As, DevDir, Json, Limit, Search
from sayso.cli.terminal.printing import Printer, moment
from sayso.core.runs.periods import read_period
from sayso.core.runs.run import Run, RunStatus
from sayso.core.wording.text import shorten

_WHEN = "a day such as 2027-01-31 or yesterday, or a time, in this machine's time zone"


def runs(
    status: Annotated[RunStatus | None, status_option(RunStatus)] = None,
    agent: AgentFilter = None,
    search: Search = None,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help=f"Only those started from {_WHEN}.")
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Only those started by this day's end, or this time."),
    ] = None,
    limit: Limit = 50,
    as_json: Json = False,
    name: As = None,
    data_dir: DevDir = None,
) -> None:
    """List runs, newest first.

    A search covers each run's input, context, messages, calls, result and error.
    """
    period = read_period(since, until, datetime.now(UTC), None)
    filters: dict[str, Any] = {"status": status, "agent": agent, "q": search, **period._asdict()}
    page = Session(name, data_dir).run(
        lambda client: collect(partial(client.list_runs, **filters), limit)
    )
    rows = [
        [run.id, run.status, run.agent, moment(run.created_at), _about(run)] for run in page.items
    ]
    head = ["ID", "STATUS", "AGENT", "STARTED", "INPUT"]
    none = f"No {status} runs" if status else "No runs"
    none += " match." if agent or search or since or until else "."
    print_page(page, Printer().table(head, rows) if rows else [none], as_json)


def _about(run: Run) -> str:
    if run.erased_at:
        return "(erased)"
    # The context comes first, since a terminal cuts the line and many runs share one input.
    context = f"({shorten(run.context_in_words, 60)}) " if run.context else ""
    return context + shorten(run.input, 160)
