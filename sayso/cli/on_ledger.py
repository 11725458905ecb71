"""Opening the ledger, for commands that work on it directly and need no API."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import typer

from sayso.config import Config
from sayso.core.people.roster import Roster
from sayso.runtime.settings import Settings

if TYPE_CHECKING:
    from sayso.ledger import Ledger

T = TypeVar("T")


def on_ledger(
    data_dir: Path | None, work: "Callable[[Ledger], Awaitable[T]]", *, may_create: bool = False
) -> T:
    """Open the ledger, run `work` on it, and return what that returns."""
    from sayso.runtime.runtime import open_ledger

    settings = Settings.at(data_dir)
    is_new = settings.ledger_is_missing
    made = f"There was no ledger in {settings.data_dir}, so one was made."

    async def go() -> T:
        async with open_ledger(settings, create=may_create) as ledger:
            if is_new:
                typer.echo(made, err=True)
            return await work(ledger)

    return asyncio.run(go())


def roster_for(config: Config, data_dir: Path | None) -> Roster:
    """Return the config's people, plus the provider's people and the deputies in the ledger."""
    if (
        not (config.roster.mapped or config.policy.delegates)
        or Settings.at(data_dir).ledger_is_missing
    ):
        return config.roster
    from sayso.runtime.live.people import roster_of

    stored = on_ledger(data_dir, lambda ledger: ledger.people.stored())
    return roster_of(config, stored, datetime.now(UTC))
