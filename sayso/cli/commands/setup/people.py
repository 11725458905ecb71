"""`sayso people`: listing who can decide, and forgetting someone from the identity provider."""

from typing import TYPE_CHECKING, Annotated

import typer

from sayso.cli.config_lookup import config_for
from sayso.cli.on_ledger import on_ledger, roster_for
from sayso.cli.options import ConfigPath, Json, LedgerDir
from sayso.cli.terminal.printing import Printer, print_json
from sayso.core.errors import NotFound
from sayso.core.people.absences import in_words

if TYPE_CHECKING:
    from sayso.ledger import Ledger

app = typer.Typer()


@app.callback(invoke_without_command=True)
def people(
    context: typer.Context,
    config_path: ConfigPath = None,
    data_dir: LedgerDir = None,
    as_json: Json = False,
) -> None:
    """List the people in the config, and those from the identity provider who have not lapsed."""
    context.obj = data_dir
    if context.invoked_subcommand:
        return
    config = config_for(config_path, data_dir)
    found = roster_for(config, data_dir).people.values()
    if as_json:
        print_json({"items": list(found)})
        return
    rows = [
        [
            person.name,
            "config" if person.name in config.people else "provider",
            f"{person.away.to}, until {in_words(person.away.until, None)}" if person.away else "-",
            ", ".join([*person.groups, *["(admin)"] * person.admin]) or "-",
        ]
        for person in found
    ]
    printer = Printer()
    printer.write(printer.table(["NAME", "FROM", "DEPUTY", "GROUPS"], rows))


@app.command()
def forget(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="Their name in Sayso.")],
    data_dir: LedgerDir = None,
) -> None:
    """Forget someone who signed in through the identity provider.

    That ends their groups, tokens, sign-ins and grants, and frees their name for another account.
    Remove them at the provider too, or they can sign in again.
    """

    async def end(ledger: "Ledger") -> None:
        if not any(member.name == name for member in (await ledger.people.stored()).members):
            raise NotFound(f"No account of the provider's has signed in as {name!r}.")
        await ledger.tokens.revoke(name)
        await ledger.links.revoke(name)
        await ledger.people.forget(name)

    on_ledger(data_dir or context.obj, end)
    Printer().say(
        f"Forgot {name}. Unless the provider has removed them too, they can sign in again."
    )
