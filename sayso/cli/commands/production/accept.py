"""`sayso accept`: letting runs go on after the ledger was restored from an older backup."""

from typing import TYPE_CHECKING, Annotated

import typer

from sayso.cli.on_ledger import on_ledger
from sayso.cli.options import LedgerDir

if TYPE_CHECKING:
    from sayso.ledger import Ledger


def accept(
    runs: Annotated[
        list[str],
        typer.Argument(metavar="RUN...", help="Runs that are stuck because the ledger lost steps."),
    ],
    data_dir: LedgerDir = None,
) -> None:
    """Let runs go on after the ledger was restored from a backup that lacks some of their steps.

    A call that ran after the backup can then run again, so first check what their tools did. If you
    cancel such a run instead, the calls that the ledger shows as open end as `unknown`.
    """

    async def work(ledger: "Ledger") -> None:
        for id in runs:
            await ledger.orphans.accept_loss(id)
            typer.echo(f"The run {id} goes on.")

    on_ledger(data_dir, work)
