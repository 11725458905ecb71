"""`sayso runs` and `sayso requests`."""

from functools import partial
from typing import Annotated, Any, Literal

import typer

from sayso.cli import cards
from sayso.cli.options import As, DevDir, Json, Limit
from sayso.cli.screen import Screen, moment, print_json
from sayso.cli.session import Session, collect
from sayso.core.requests import Request
from sayso.core.runs import Page, RunStatus
from sayso.core.text import shorten

AgentFilter = Annotated[str | None, typer.Option(metavar="NAME", help="Only this agent's.")]
Statuses = Literal["pending", "approved", "rejected", "answered", "expired", "cancelled", "all"]


def runs(
    status: Annotated[
        RunStatus | None,
        typer.Option(
            metavar="STATUS", help="running, waiting, stuck, completed, failed or cancelled."
        ),
    ] = None,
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
        [run.id, run.status, run.agent, moment(run.created_at), shorten(run.input, 160)]
        for run in page.items
    ]
    head = ["ID", "STATUS", "AGENT", "STARTED", "INPUT"]
    print_list(page, head, rows, f"{status} runs" if status else "runs", as_json)


def requests(
    status: Annotated[
        Statuses,
        typer.Option(
            metavar="STATUS",
            help="pending, approved, rejected, answered, expired, cancelled or all.",
        ),
    ] = "pending",
    run: Annotated[str | None, typer.Option(metavar="ID", help="Only this run's.")] = None,
    agent: AgentFilter = None,
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tool's.")] = None,
    search: Annotated[
        str | None, typer.Option(metavar="WORDS", help="Only those with all of these words.")
    ] = None,
    limit: Limit = 50,
    as_json: Json = False,
    name: As = None,
    data_dir: DevDir = None,
) -> None:
    """List requests: pending ones soonest deadline first, others newest first."""
    only = None if status == "all" else status
    filters: dict[str, Any] = {"run_id": run, "agent": agent, "tool": tool, "q": search}
    page = Session(name, data_dir).run(
        lambda client: collect(partial(client.list_requests, status=only, **filters), limit)
    )
    if status == "pending":
        head = ["ID", "AGENT", "TIME LEFT", "NEEDS", "ABOUT"]
        rows = [[r.id, r.agent, cards.time_left(r), _needs(r), cards.about(r)] for r in page.items]
    else:
        head = ["ID", "AGENT", "STATUS", "BY", "OPENED", "ABOUT"]
        rows = [
            [r.id, r.agent, r.status, r.settled_by or "-", moment(r.created_at), cards.about(r)]
            for r in page.items
        ]
    print_list(page, head, rows, f"{only} requests" if only else "requests", as_json)


def _needs(request: Request) -> str:
    return ", ".join(
        f"{rule.quorum - len(rule.votes)} of {'/'.join(rule.approvers or ['anyone'])}"
        if rule.quorum > 1
        else "/".join(rule.approvers or ["anyone"])
        for rule in request.unmet
    )


def print_list(
    page: Page[Any], head: list[str], rows: list[list[str]], what: str, as_json: bool
) -> None:
    if as_json:
        print_json(page)
        return
    screen = Screen()
    screen.write(screen.table(head, rows) if rows else [f"No {what}."])
    if page.next_cursor:
        Screen(err=True).say(f"There are more than these {len(rows)}. Raise --limit.", "dim")
