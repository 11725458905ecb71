"""Everything that a worker or an API needs, in one object."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

from sayso.config import Config
from sayso.core.errors import NotFound
from sayso.core.external import NewRequest
from sayso.core.roster import Roster
from sayso.core.subjects import Subject
from sayso.core.verdicts import Call, Verdict
from sayso.ledger import Ledger
from sayso.runtime.background import repeating
from sayso.runtime.people import Clock, LivePeople
from sayso.runtime.processes import LiveProcesses
from sayso.runtime.settings import Settings
from sayso.runtime.suggestions import KeptSuggestions
from sayso.runtime.temporal import Temporal
from sayso.runtime.watcher import EventWatcher
from sayso.runtime.whole_files import require_whole

_PEOPLE_SECONDS = 2


@dataclass
class Runtime:
    settings: Settings
    config: Config
    """A reload replaces it, so do not keep it or its parts."""
    ledger: Ledger
    temporal: Temporal
    processes: LiveProcesses
    people: LivePeople
    watcher: EventWatcher
    now: Clock
    """The wall clock, or a time-skipping server's."""
    on_reload: list[Callable[[], None]] = field(default_factory=list)
    suggestions: KeptSuggestions = field(default_factory=KeptSuggestions)

    @property
    def roster(self) -> Roster:
        """Who can act. `people.fresh()` also sees what other processes have just changed."""
        return self.people.roster

    def assess(self, call: Call) -> Verdict:
        return self.processes.assess(call, self.roster)

    def assess_external(
        self, new: NewRequest, started_by: str | None, opened_by: str | None
    ) -> Subject:
        """Assess an external request under the live policy, and mask it."""
        public = self.config.public_names(new.tool or "")
        return new.subject(
            started_by, opened_by, self.assess, self.ledger.values.digest_key, public
        )


async def _wall_clock() -> datetime:
    return datetime.now(UTC)


def ledger_of(settings: Settings) -> Ledger:
    return Ledger(settings.ledger_url, settings.cipher_keys(), settings.signer())


@asynccontextmanager
async def open_ledger(settings: Settings, *, create: bool = True) -> AsyncIterator[Ledger]:
    """Open the ledger, migrated to this release's schema.

    A command that only reads passes `create=False`, so that a wrong folder is no empty result.
    """
    if settings.ledger_is_missing and not create:
        where = settings.database_url or settings.data_dir
        raise NotFound(f"There is no ledger in {where}. Give --data-dir or SAYSO_DATABASE_URL.")
    ledger = ledger_of(settings)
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
        await ledger.require_signing_key()
        await require_whole(ledger, config)
        processes = LiveProcesses(ledger, config.policy, config)
        people = LivePeople(ledger, config, now)
        watcher, temporal = EventWatcher(ledger), temporal or Temporal(settings=settings)
        people.on_change = watcher.wake_streams
        await people.record()
        await ledger.budgets.refile_charges(config.policy.budget_shapes)
        async with repeating(_PEOPLE_SECONDS, people.fresh, "look for changes to people"):
            yield Runtime(settings, config, ledger, temporal, processes, people, watcher, now)
