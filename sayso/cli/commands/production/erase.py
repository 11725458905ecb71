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
    related: Annotated[
        bool,
        typer.Option(
            "--related",
            help="Also erase what must go with each: its follow-ups, and the whole run that a "
            "sub-agent's run or a request is part of.",
        ),
    ] = False,
    data_dir: LedgerDir = None,
) -> None:
    """Erase the content of runs, with their sub-agents' runs, or of external requests, for good.

    Who decided and when stays in the audit record, and nothing that has run can run again. If a
    record was tampered with, the command prints its faults and erases it, and the record stays
    marked as tampered.
    """

    async def work(ledger: "Ledger") -> None:
        owners, refusals = [], []
        for id in ids:  # A misspelt id is found before anything is erased.
            owners += await ledger.erasure.owners_named(id, related=related)
        ordered = await ledger.erasure.newest_first(owners)
        try:
            for owner in ordered:
                try:
                    await _erase_one(ledger, owner)
                except Conflict as error:  # One run that is still open must not spare the rest.
                    refusals.append(str(error))
            left = await ledger.erasure.drop_unowned()
        finally:
            ledger.db.drop_old_copies()
        if len(refusals) < len(ordered):
            typer.echo("A worker deletes each history from Temporal within seconds.")
        if left:
            refusals.append(
                f"An earlier release stored {counted(left, 'value')} without saying whose, which "
                "may hold more of this content. Erase again once all that it began has ended."
            )
        if refusals:
            raise Conflict("\n".join(refusals))

    on_ledger(data_dir, work)


async def _erase_one(ledger: "Ledger", owner: str) -> None:
    erased, faults = await ledger.erasure.erase(owner, "sayso erase", despite_faults=True)
    for fault in faults:
        typer.echo(visible(f"It was not what Sayso wrote. {fault}"), err=True)
    below = f", with {counted(len(erased) - 1, 'run')} below it" * (len(erased) > 1)
    said = "Erased the {}{}." if erased else "The {}{} was erased already."
    typer.echo(visible(said.format(name_of(owner), below)))
