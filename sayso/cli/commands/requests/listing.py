"""`sayso requests`."""

from functools import partial
from typing import Annotated, Any, Literal

import typer

from sayso.cli.api_session import Session, collect
from sayso.cli.lists import print_page, status_option
from sayso.cli.options import AgentFilter, As, DevDir, Json, Limit, Search
from sayso.cli.terminal import request_cards
from sayso.cli.terminal.printing import Printer, moment
from sayso.core.requests.state import Request
from sayso.core.wording.statements import CALL_LABELS, approvers, of_call, rule_needs

Statuses = Literal["pending", "approved", "rejected", "answered", "expired", "cancelled", "all"]


def requests(
    status: Annotated[Statuses, status_option(Statuses)] = "pending",
    run: Annotated[
        str | None, typer.Option(metavar="ID", help="Only those of this run and its sub-agents.")
    ] = None,
    agent: AgentFilter = None,
    tool: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only those for this tool.")
    ] = None,
    search: Search = None,
    limit: Limit = 50,
    as_json: Json = False,
    name: As = None,
    data_dir: DevDir = None,
) -> None:
    """List requests: pending ones soonest deadline first, others newest first.

    The list cuts long arguments short, so read a request with `sayso show` before you decide it.
    """
    only = None if status == "all" else status
    filters: dict[str, Any] = {"run_id": run, "agent": agent, "tool": tool, "q": search}
    page = Session(name, data_dir).run(
        lambda client: collect(partial(client.list_requests, status=only, **filters), limit)
    )
    if status == "pending":
        head = ["ID", "AGENT", "TIME LEFT", "NEEDS", "ABOUT"]
        rows = [
            [r.id, r.agent, request_cards.time_left(r), _needs(r), request_cards.about(r)]
            for r in page.items
        ]
    else:
        head = ["ID", "AGENT", "STATUS", "BY", "CALL", "OPENED", "ABOUT"]
        rows = [
            [
                r.id,
                r.agent,
                r.status,
                _by(r),
                _call(r),
                moment(r.created_at),
                request_cards.about(r),
            ]
            for r in page.items
        ]
    none = f"No {only} requests." if only else "No requests."
    print_page(page, Printer().table(head, rows) if rows else [none], as_json)


def _by(request: Request) -> str:
    if request.status == "approved":
        return approvers(request)
    return request.credited(request.settled_by) if request.settled_by else "-"


def _call(request: Request) -> str:
    return CALL_LABELS[request.call_status or ""].lower() if of_call(request) else "-"


def _needs(request: Request) -> str:
    return ", ".join([*map(rule_needs, request.unmet), *["a deploy"] * bool(request.cannot_run)])
