"""`sayso replay` and `sayso history`: checking a release against the runs that it will inherit."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from sayso.cli.commands.production import histories
from sayso.cli.config_lookup import config_for
from sayso.cli.options import ConfigPath, DevDir
from sayso.cli.terminal.printing import say
from sayso.core.errors import SaysoError
from sayso.replay import Found, in_files, replayed
from sayso.runtime.migration.leftovers import is_old


def replay(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="History files, or folders of them."),
    ] = None,
    every_open: Annotated[
        bool,
        typer.Option(
            "--open",
            help="In place of files, replay every open Sayso workflow, on the default task queue "
            "and on those that the config names.",
        ),
    ] = False,
    config_path: ConfigPath = None,
    data_dir: DevDir = None,
) -> None:
    """Check that runs replay under this release, and so would go on after a deploy.

    It runs no tool and no model, and changes nothing. It compares the kinds and order of steps, but
    not their arguments or the lengths of timers. The exit status is 1 if any history fails.
    """
    if bool(files) == every_open:
        raise typer.BadParameter("give either history files or --open.")

    if files:
        found = histories.decoded(in_files(files))
    else:
        of_teams = set(config_for(config_path, data_dir).task_queues.values())
        found = histories.open_on_cluster(histories.find_cluster(data_dir), of_teams)
    checked = failed = 0
    old: set[str] = set()

    async def noting_the_old() -> Found:
        async for name, history in found:
            if not isinstance(history, str) and is_old(history):
                old.add(name)
            yield name, history

    async def report() -> None:
        nonlocal checked, failed
        async for name, fault in replayed(noting_the_old()):
            checked, failed = checked + 1, failed + bool(fault)
            if fault:
                say(f"{name}: {fault}")

    asyncio.run(report())
    if failed:
        raise SaysoError(f"{failed} of {_histories(checked)} did not replay under this release.")
    if old:
        can = "`sayso migrate` can move" + (" it." if len(old) == 1 else " them.")
        typer.echo(f"{_histories(len(old))} of an earlier release: {can}")
    if checked > len(old):
        typer.echo(f"{_histories(checked - len(old))} replayed.")
    if not checked:
        typer.echo("Nothing is open, so none to replay.")


def _histories(count: int) -> str:
    return "1 history" if count == 1 else f"{count} histories"


def history(
    run: Annotated[str, typer.Argument(help="The id of a run, or of an external request.")],
    data_dir: DevDir = None,
) -> None:
    """Print a run's Temporal history as JSON, for `sayso replay` or Temporal's own tools.

    A run that has continued as new has several histories, and this prints the latest. Temporal's
    CLI and UI export the same JSON.
    """
    fetching = histories.fetch(histories.find_cluster(data_dir), run)
    typer.echo(asyncio.run(fetching).to_json())
