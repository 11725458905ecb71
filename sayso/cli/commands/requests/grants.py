"""`sayso grants`: listing and revoking grants ("always allow")."""

from functools import partial
from typing import Annotated

import typer

from sayso.cli.api_session import Session, collect
from sayso.cli.lists import print_page
from sayso.cli.options import As, DevDir, Json, Limit
from sayso.cli.terminal.printing import Printer, moment, print_json
from sayso.core.requests.grants import Grant

app = typer.Typer()


@app.callback(invoke_without_command=True)
def grants(
    context: typer.Context,
    revoked: Annotated[bool, typer.Option("--revoked", help="List revoked grants too.")] = False,
    limit: Limit = 50,
    as_json: Json = False,
    name: As = None,
    data_dir: DevDir = None,
) -> None:
    """List your grants, or everyone's if you are an admin."""
    session = Session(name, data_dir)
    context.obj = session, as_json
    if context.invoked_subcommand:
        return
    page = session.run(lambda client: collect(partial(client.list_grants, revoked=revoked), limit))
    printer = Printer()
    lines = [line for grant in page.items for line in ["", *_card(printer, grant)]]
    print_page(page, lines[1:] or ["No grants."], as_json)


def _card(printer: Printer, grant: Grant) -> list[str]:
    """Show a grant on several lines, since a table's row would cut its bounds."""
    used = f"{grant.used} of {grant.uses}" if grant.uses else str(grant.used)
    until = f", until {moment(grant.expires_at)}" if grant.expires_at else ""
    active = grant.status == "active"
    return [
        *printer.text(grant.id, "bold"),
        *printer.field("Allows" if active else "Allowed", grant.bounds),
        *printer.field("Status", grant.status + until * active, "green" if active else "dim"),
        *printer.field("", grant.fault, "yellow"),
        *printer.field("Used", used),
        *printer.field("Given", f"{moment(grant.created_at)} by {grant.by}"),
        *printer.field("Rules", ", ".join(grant.rules)),
    ]


@app.command()
def revoke(
    context: typer.Context,
    id: Annotated[str, typer.Argument(metavar="ID", help="The grant's id.")],
    as_json: Json = False,
    name: As = None,
    data_dir: DevDir = None,
) -> None:
    """Revoke a grant, so that the calls it covered ask again."""
    outer, outer_json = context.obj
    session = Session(name or outer.name, data_dir or outer.data_dir)
    grant = session.run(lambda client: client.revoke_grant(id))
    if as_json or outer_json:
        print_json(grant)
    else:
        Printer().say(f"Revoked {grant.id}: {grant.bounds}.")
