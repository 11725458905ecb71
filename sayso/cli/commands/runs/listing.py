"""`sayso runs`."""

from functools import partial
from typing import Annotated

from sayso.cli.api_session import Session, collect
from sayso.cli.lists import print_page, status_option
from sayso.cli.options import AgentFilter, As, DevDir, Json, Limit
from sayso.cli.terminal.printing import Printer, moment
from sayso.core.runs.run import Run, RunStatus
from sayso.core.wording.text import shorten


def runs(
    status: Annotated[RunStatus | None, status_option(RunStatus)] = None,
    agent: AgentFilter = None,
    limit: Limit = 50,
    as_json: Json = False,
    name: As = None,
    data_dir: DevDir = None,
) -> None:
    """List runs, newest first."""
    page = Session(name, data_dir).run(
        lambda client: collect(partial(client.list_runs, status=status, agent=agent), limit)
    )
    rows = [
        [run.id, run.status, run.agent, moment(run.created_at), _task(run)] for run in page.items
    ]
    head = ["ID", "STATUS", "AGENT", "STARTED", "INPUT"]
    none = f"No {status} runs." if status else "No runs."
    print_page(page, Printer().table(head, rows) if rows else [none], as_json)


def _task(run: Run) -> str:
    return "(erased)" if run.erased_at else shorten(run.input, 160)
