"""`sayso accept`: letting runs go on after the ledger was restored from an older backup."""

from typing import TYPE_CHECKING, Annotated

import typer

from sayso.cli.on_ledger import on_ledger
from sayso.cli.options import LedgerDir

if TYPE_CHECKING:
    from sayso.ledger import Ledger


def accept(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Runs that are stuck for lost steps.")
    ],
    data_dir: LedgerDir = None,
) -> None:
    """Let runs go on from what the ledger has, after it has lost some of their steps.

    A call that ran after the backup can then run again, so first check what their tools did.
    """

    async def work(ledger: "Ledger") -> None:
        for id in runs:
            await ledger.orphans.accept_loss(id)
            typer.echo(f"The run {id} goes on.")

    on_ledger(data_dir, work)
