"""Everything that a worker or an API needs, in one object."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from datetime import datetime

from sayso.config import Config
from sayso.core.calls.external import NewRequest
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Call, Verdict
from sayso.core.errors import NotFound, Unavailable
from sayso.core.people.roster import Roster
from sayso.core.wire.names import WORKFLOW_FORMAT
from sayso.ledger import Ledger
from sayso.ledger.calls.external import Today
from sayso.ledger.db.migrate import OldProcesses
from sayso.runtime.background import repeating
from sayso.runtime.live.people import Clock, LivePeople
from sayso.runtime.live.processes import LiveProcesses
from sayso.runtime.live.truncated_config import require_whole
from sayso.runtime.live.watcher import EventWatcher
from sayso.runtime.settings import Settings
from sayso.runtime.suggestions import KeptSuggestions
from sayso.runtime.telemetry.logs import milestones
from sayso.runtime.temporal.connection import Temporal
from sayso.runtime.temporal.courier import Courier
from sayso.runtime.temporal.task_queues import TaskQueues

log = logging.getLogger(__name__)

_PEOPLE_SECONDS = 2
_UPGRADE_SECONDS = 1


@dataclass
class Runtime:
    settings: Settings
    config: Config
    """The current config. A reload replaces it, so do not keep a reference to it or its fields."""
    ledger: Ledger
    temporal: Temporal
    processes: LiveProcesses
    people: LivePeople
    watcher: EventWatcher
    courier: Courier
    queues: TaskQueues
    for_development: bool = False
    """Whether this is `sayso dev`, the demo or `sayso.testing`."""
    on_reload: list[Callable[[], None]] = field(default_factory=list)
    suggestions: KeptSuggestions = field(default_factory=KeptSuggestions)

    @property
    def roster(self) -> Roster:
        """Who can act. `people.fresh()` also sees what other processes have just changed."""
        return self.people.roster

    @property
    def trusts_signals(self) -> bool:
        written = self.config.trust_temporal_signals
        return self.for_development if written is None else written

    async def now(self) -> datetime:
        """Return the time for all deadlines: the database's, or a time-skipping test server's."""
        return await self.ledger.db.now()

    async def today(self) -> Today:
        """Return the current policy and people, for checking an external call as it is claimed."""
        await self.processes.refresh()  # A deny rule that was deployed a moment ago must count.
        return Today(self.assess, self.roster)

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


def ledger_of(settings: Settings) -> Ledger:
    return Ledger(settings.ledger_url, settings.cipher_keys(), settings.signer())


@asynccontextmanager
async def open_ledger(settings: Settings, *, create: bool = True) -> AsyncIterator[Ledger]:
    """Open the ledger, migrated to this release's schema.

    A command that only reads passes `create=False`, so that a wrong folder gives an error instead
    of an empty result.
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
    settings: Settings,
    config: Config,
    temporal: Temporal | None = None,
    now: Clock | None = None,
    *,
    for_development: bool = False,
) -> AsyncIterator[Runtime]:
    """Open the ledger, after finishing any upgrade. `now` is a time-skipping server's clock."""
    temporal = temporal or Temporal(settings=settings)
    with closing(ledger_of(settings)) as ledger:
        await _until_possible(ledger.migrate, OldProcesses)
        await ledger.require_signing_key()
        await require_whole(ledger, config)
        ledger.db.test_clock = now
        ledger.db.listeners.append(milestones)
        processes = LiveProcesses(ledger, config.policy, config)
        people, watcher = LivePeople(ledger, config, ledger.db.now), EventWatcher(ledger)
        people.on_change = watcher.wake_streams
        await people.record()
        await ledger.budgets.refile_charges(config.policy.budget_shapes)
        if await ledger.upgrades.workflow_format() < WORKFLOW_FORMAT:
            from sayso.runtime.migration.moving import Migration  # Few starts need this import.

            migration = Migration(ledger, temporal, settings.task_queue, log.info)
            await _until_possible(migration.run, Unavailable)
        queues = TaskQueues(ledger, processes, settings.task_queue, for_development)
        courier = Courier(ledger, temporal, queues)
        async with (
            courier.running(),
            repeating(_PEOPLE_SECONDS, people.fresh, "look for changes to people"),
        ):
            parts = ledger, temporal, processes, people, watcher, courier, queues
            yield Runtime(settings, config, *parts, for_development)


async def _until_possible(work: Callable[[], Awaitable[object]], obstacle: type[Exception]) -> None:
    said = ""
    while True:
        try:
            await work()
        except obstacle as error:
            if str(error) != said:
                log.warning("Waiting to upgrade. %s", said := str(error))
            await asyncio.sleep(_UPGRADE_SECONDS)
        else:
            return
