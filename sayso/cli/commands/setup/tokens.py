"""`sayso token` and `sayso sign-in`: credentials, made on the ledger directly."""

from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from sayso.cli.config_lookup import config_for, settings_for
from sayso.cli.on_ledger import on_ledger, roster_for
from sayso.cli.options import ConfigPath, Json, LedgerDir
from sayso.cli.terminal.printing import Printer, moment, print_json
from sayso.config import Config
from sayso.core.errors import ConfigError, NotFound
from sayso.core.people.members import holder_of
from sayso.core.wording.text import counted, did_you_mean, listed
from sayso.dev import published
from sayso.runtime.settings import Settings

if TYPE_CHECKING:
    from sayso.ledger import Ledger


_LINK_SECONDS = 3600
_LINKS = {"session": "sign-in", "sign-in": "sign-in link", "decide": "mailed link"}

app = typer.Typer(help="Create, list and revoke tokens.", no_args_is_help=True)


@app.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A person or service in the config.")],
    config_path: ConfigPath = None,
    data_dir: LedgerDir = None,
) -> None:
    """Print a new token, and nothing else. It cannot be shown again."""
    config = config_for(config_path, data_dir)
    if not (roster := roster_for(config, data_dir)).principal(name):
        raise _unknown("person or service", name, [*roster.people, *roster.services], config)

    async def make(ledger: "Ledger") -> str:
        await _note_holder(ledger, config, name)
        return await ledger.tokens.create(name)

    typer.echo(on_ledger(data_dir, make, may_create=True))


def sign_in(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME", help="A person in the config, or from the identity provider."
        ),
    ],
    config_path: ConfigPath = None,
    data_dir: LedgerDir = None,
) -> None:
    """Print a link that signs a person in to the inbox. It works once, within an hour.

    A browser holds one sign-in at a time, so use a private window to act as a second person.
    """
    config = config_for(config_path, data_dir)
    if name not in (people := roster_for(config, data_dir).people):
        raise _unknown("person", name, list(people), config)

    async def make(ledger: "Ledger") -> str:
        await _note_holder(ledger, config, name)
        return await ledger.links.create("sign-in", {"name": name}, _LINK_SECONDS)

    typer.echo(settings_for(data_dir).link(f"/sign-in/link/{on_ledger(data_dir, make)}"))


async def _note_holder(ledger: "Ledger", config: Config, name: str) -> None:
    """Record who holds this name, before a token or sign-in link is made for it.

    If the name has passed to someone else, this revokes the earlier holder's credentials. A server
    does the same as it starts, and would then revoke the new credential too.
    """
    if principal := config.roster.principal(name):
        await ledger.holders.note_one(config.file_name, name, holder_of(principal))


def _unknown(what: str, name: str, known: list[str], config: Config) -> NotFound:
    hint = did_you_mean(name, known) or f" Add it, or use one of: {', '.join(known)}."
    where = config.path or "the default config (there is no sayso.yaml here)"
    return NotFound(f"There is no {what} {name!r} in {where}.{hint}")


@app.command("list")
def list_tokens(
    config_path: ConfigPath = None, data_dir: LedgerDir = None, as_json: Json = False
) -> None:
    """List tokens by their ids. The tokens themselves are not stored."""
    config = config_for(config_path, data_dir)
    found = on_ledger(data_dir, lambda ledger: ledger.tokens.list())
    if as_json:
        print_json({"items": found})
        return
    rows, roster = [], roster_for(config, data_dir)
    for token in found:
        state = "active" if roster.principal(token.name) else "its name is not in the config"
        if token.revoked_at:
            state = f"revoked {moment(token.revoked_at)}"
        rows.append([token.id, token.name, moment(token.created_at), state])
    printer = Printer()
    printer.write(
        printer.table(["ID", "NAME", "CREATED", "STATE"], rows) if rows else ["No tokens."]
    )


@app.command()
def revoke(
    which: Annotated[
        str, typer.Argument(metavar="WHICH", help="A token's id, the token, or its holder's name.")
    ],
    config_path: ConfigPath = None,
    data_dir: LedgerDir = None,
) -> None:
    """Revoke tokens at once, and with them any sign-in to the inbox that was made by token.

    A name revokes all of its tokens, and also ends that person's sign-ins and mailed links. While
    they are in the config they can still sign in through the identity provider, be mailed new links
    and decide in Slack, and their grants stand.
    """

    async def end(ledger: "Ledger") -> tuple[int, Counter[str]]:
        return await ledger.tokens.revoke(which), await ledger.links.revoke(which)

    tokens, links = on_ledger(data_dir, end)
    if not (tokens or links):
        # `which` may be a secret, so it is not repeated.
        raise NotFound("No active token has that id, name or value. See: sayso token list")
    typer.echo(f"Revoked {counted(tokens, 'token')}.")
    if links:
        ended = (
            counted(links[purpose], noun) for purpose, noun in _LINKS.items() if links[purpose]
        )
        typer.echo(f"Ended {listed(ended, 'and')}.")
    if (dev := published.running(Settings.at(data_dir))) and dev.acts_as(which):
        typer.echo(f"Commands can act as {which} again once `sayso dev` restarts.", err=True)
    with suppress(ConfigError):  # A broken config must not stand in the way of revoking.
        config = config_for(config_path, data_dir)
        if which not in config.people and which in roster_for(config, data_dir).people:
            typer.echo(
                f"Their groups and grants stand. To end those: sayso people forget {which}",
                err=True,
            )
        elif rest := _still_open(which, config):
            typer.echo(rest, err=True)


def _still_open(name: str, config: Config) -> str | None:
    """Say what a person can still do after their tokens are revoked."""
    if not (person := config.people.get(name)):
        return None
    ways = [
        *(["sign in again by single sign-on"] if config.oidc and person.email else []),
        *(["be mailed new links"] if config.channels and person.email else []),
        *(["decide in Slack"] if person.slack else []),
    ]
    can = f", so can still {listed(ways, 'and')}" if ways else ""
    return (
        f"{name} is still in the config{can}. Any grants of theirs stand. "
        "To end all of that, remove them from the config."
    )
