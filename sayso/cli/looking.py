"""`sayso runs`, `sayso requests` and `sayso show`."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal

import typer

from sayso.cli import cards
from sayso.cli.options import As, DevDir, Json, Limit
from sayso.cli.screen import Screen, moment, print_json
from sayso.cli.session import Session, collect
from sayso.cli.standing import my_rules
from sayso.client import Client
from sayso.core.errors import NotFound
from sayso.core.people import Principal
from sayso.core.requests import Request
from sayso.core.runs import Page, Run, RunStatus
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


def show(
    id: Annotated[str, typer.Argument(metavar="ID", help="A run's id, or a request's.")],
    as_json: Json = False,
    name: As = None,
    data_dir: DevDir = None,
) -> None:
    """Show a run with its timeline, or a request in full."""
    session, screen = Session(name, data_dir), Screen()

    async def look(client: Client) -> None:
        found = await _find(client, id)
        is_run = isinstance(found, Run)
        events = await (client.run_events(id) if is_run else client.request_events(id))
        if as_json:
            print_json({**found.model_dump(mode="json"), "events": events})
            return
        if isinstance(found, Run):
            lines = cards.run_card(screen, found)
            pending = await client.list_requests(status="pending", run_id=id, limit=500)
            steps = [session.command("show", request.id) for request in pending.items]
            heading = "It waits for"
        else:
            lines = cards.request_card(screen, found)
            steps, heading = _ways_to_decide(session, found, await client.me()), "To decide"
        lines += ["", *screen.text("Timeline", "bold"), *cards.timeline(screen, events)]
        if steps:
            lines += ["", *screen.text(heading, "bold"), *(f"  {step}" for step in steps)]
        screen.write(lines)

    session.run(look)


async def _find(client: Client, id: str) -> Run | Request:
    # Callers may choose their own ids, so the prefix says only where to look first.
    readers: list[Callable[[str], Awaitable[Run | Request]]] = [client.get_run, client.get_request]
    for read in reversed(readers) if id.startswith("req_") else readers:
        with suppress(NotFound):
            return await read(id)
    raise NotFound(f"There is no run or request {id!r} that you may see.")


def _ways_to_decide(session: Session, request: Request, me: Principal) -> list[str]:
    if not my_rules(request, me):
        return []
    reject = session.command("reject", request.id, "--reason TEXT")
    if request.kind == "question":
        return [session.command("reply", request.id, "TEXT"), reject]
    revision = [f"--revision {request.revision}"] if request.revision > 1 else []
    return [session.command("approve", request.id, *revision), reject]
