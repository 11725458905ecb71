"""`sayso keys`: the keys that encrypt and sign."""

from typing import TYPE_CHECKING

import typer

from sayso.cli.on_ledger import on_ledger
from sayso.cli.options import LedgerDir
from sayso.core.errors import ConfigError, SaysoError
from sayso.core.wording.text import counted, visible
from sayso.runtime.settings import Settings

if TYPE_CHECKING:
    from sayso.ledger import Ledger

app = typer.Typer(help="Create and rotate the keys that encrypt and sign.", no_args_is_help=True)


@app.command()
def create() -> None:
    """Print a new key, for SAYSO_ENCRYPTION_KEYS or for SAYSO_SIGNING_KEY. It is stored nowhere."""
    from sayso.ledger.db.crypto_keys import new_key

    typer.echo(new_key())


@app.command()
def public() -> None:
    """Print the public half of SAYSO_SIGNING_KEY, for whoever checks its signatures."""
    if (key := Settings().signer()) is None:
        raise ConfigError("SAYSO_SIGNING_KEY is not set. `sayso keys create` prints a key.")
    typer.echo(key.public.text)


@app.command()
def rotate(data_dir: LedgerDir = None) -> None:
    """Encrypt all the ledger's content under the first of SAYSO_ENCRYPTION_KEYS.

    That includes content that was stored unencrypted. Sayso can go on running meanwhile, and the
    command is safe to repeat.
    """
    from sayso.ledger.maintenance.rotation import Rotation

    async def work(ledger: "Ledger") -> None:
        rotation, damaged = Rotation(ledger.db), 0
        for fault in rotation.faults():
            damaged += 1
            typer.echo(visible(fault), err=True)
        ledger.db.drop_old_copies()
        first, *others = ledger.db.keys.ids
        typer.echo(f"Rewrote {counted(rotation.rewritten, 'value')} under the key {first}.")
        if damaged:
            raise SaysoError(
                f"{counted(damaged, 'value')} could not be read, and stayed untouched."
            )
        if others:
            typer.echo(
                "The ledger needs no other key now, but Temporal's histories may. Keep the others "
                "until `sayso replay --open` passes without them."
            )

    on_ledger(data_dir, work)
