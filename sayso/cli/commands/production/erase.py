"""`sayso erase`: removing the content of runs and external requests."""

from typing import TYPE_CHECKING, Annotated

import typer

from sayso.cli.on_ledger import on_ledger
from sayso.cli.options import LedgerDir
from sayso.core.errors import Conflict
from sayso.core.runs.erasure import name_of
from sayso.core.wording.text import counted, visible

if TYPE_CHECKING:
    from sayso.ledger import Ledger


def erase(
    ids: Annotated[
        list[str],
        typer.Argument(metavar="ID...", help="Runs or external requests that have ended."),
    ],
    data_dir: LedgerDir = None,
) -> None:
    """Erase the content of runs, with their sub-agents' runs, or of external requests, for good.

    Who decided and when stays in the audit record, and nothing that has run can run again. If a
    record was tampered with, the command prints its faults and erases it, and the record stays
    marked as tampered.
    """

    async def work(ledger: "Ledger") -> None:
        owners = []
        for id in ids:  # A misspelt id is found before anything is erased.
            owners += await ledger.erasure.owners_named(id)
        try:
            for owner in await ledger.erasure.newest_first(owners):
                erased, faults = await ledger.erasure.erase(
                    owner, "sayso erase", despite_faults=True
                )
                for fault in faults:
                    typer.echo(visible(f"It was not what Sayso wrote. {fault}"), err=True)
                below = f", with {counted(len(erased) - 1, 'run')} below it" * (len(erased) > 1)
                said = "Erased the {}{}." if erased else "The {}{} was erased already."
                typer.echo(visible(said.format(name_of(owner), below)))
            left = await ledger.erasure.drop_unowned()
        finally:
            ledger.db.drop_old_copies()
        typer.echo("A worker deletes each history from Temporal within seconds.")
        if left:
            raise Conflict(
                f"An earlier release stored {counted(left, 'value')} without saying whose, which "
                "may hold more of this content. Erase again once all that it began has ended."
            )

    on_ledger(data_dir, work)
