"""`sayso token`: credentials for people and services, made on the ledger directly."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from sayso.cli.options import ConfigPath, Json, LedgerDir
from sayso.cli.screen import Screen, counted, moment, print_json
from sayso.config import load_config
from sayso.core.errors import NotFound
from sayso.core.text import did_you_mean
from sayso.runtime.settings import Settings

if TYPE_CHECKING:
    from sayso.ledger.credentials import Tokens

T = TypeVar("T")

app = typer.Typer(help="Create, list and revoke tokens.", no_args_is_help=True)


@app.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A person or service in the config.")],
    config_path: ConfigPath = None,
    data_dir: LedgerDir = None,
) -> None:
    """Print a new token, and nothing else. It cannot be shown again."""
    config = load_config(config_path, import_code=False)
    if not config.principal(name):
        known = [*config.people, *config.services]
        hint = did_you_mean(name, known) or f" Add it, or use one of: {', '.join(known)}."
        where = config.path or "the default config (there is no sayso.yaml here)"
        raise NotFound(f"There is no person or service {name!r} in {where}.{hint}")
    typer.echo(_on_ledger(data_dir, lambda tokens: tokens.create(name), may_create=True))


@app.command("list")
def list_tokens(
    config_path: ConfigPath = None, data_dir: LedgerDir = None, as_json: Json = False
) -> None:
    """List tokens by their ids. The tokens themselves are not stored."""
    config = load_config(config_path, import_code=False)
    found = _on_ledger(data_dir, lambda tokens: tokens.list())
    if as_json:
        print_json({"items": found})
        return
    rows = []
    for token in found:
        state = "active" if config.principal(token.name) else "its name is not in the config"
        if token.revoked_at:
            state = f"revoked {moment(token.revoked_at)}"
        rows.append([token.id, token.name, moment(token.created_at), state])
    screen = Screen()
    screen.write(screen.table(["ID", "NAME", "CREATED", "STATE"], rows) if rows else ["No tokens."])


@app.command()
def revoke(
    which: Annotated[
        str, typer.Argument(metavar="WHICH", help="A token's id, the token, or its holder's name.")
    ],
    config_path: ConfigPath = None,
    data_dir: LedgerDir = None,
) -> None:
    """Revoke tokens. They stop working at once."""
    count = _on_ledger(data_dir, lambda tokens: tokens.revoke(which))
    if not count:
        # `which` may be a secret, so it is not repeated.
        raise NotFound("No active token has that id, name or value. See: sayso token list")
    typer.echo(f"Revoked {counted(count, 'token')}.")


def _on_ledger(
    data_dir: Path | None, work: "Callable[[Tokens], Awaitable[T]]", *, may_create: bool = False
) -> T:
    from sayso.runtime.runtime import open_ledger

    settings = Settings.at(data_dir)
    is_new = settings.ledger_is_missing
    made = f"There was no ledger in {settings.data_dir}, so one was made."

    async def go() -> T:
        async with open_ledger(settings, create=may_create) as ledger:
            if is_new:
                typer.echo(made, err=True)
            return await work(ledger.tokens)

    return asyncio.run(go())
