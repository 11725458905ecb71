"""Everything that a worker or an API needs, in one object."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from sayso.config import Config
from sayso.ledger import Ledger
from sayso.runtime.fleet import Fleet
from sayso.runtime.settings import Settings
from sayso.runtime.temporal import Temporal

Clock = Callable[[], Awaitable[datetime]]


@dataclass(frozen=True)
class Runtime:
    settings: Settings
    config: Config
    ledger: Ledger
    temporal: Temporal
    fleet: Fleet
    now: Clock
    """The wall clock, or a time-skipping server's."""


async def _wall_clock() -> datetime:
    return datetime.now(UTC)


@asynccontextmanager
async def open_ledger(settings: Settings) -> AsyncIterator[Ledger]:
    """The ledger, migrated to this release's schema."""
    ledger = Ledger(settings.ledger_url)
    try:
        await ledger.migrate()
        yield ledger
    finally:
        ledger.close()


@asynccontextmanager
async def open_runtime(
    settings: Settings, config: Config, temporal: Temporal | None = None, now: Clock = _wall_clock
) -> AsyncIterator[Runtime]:
    async with open_ledger(settings) as ledger:
        fleet = Fleet(ledger, config.policy)
        yield Runtime(settings, config, ledger, temporal or Temporal(), fleet, now)
