"""This process's view of who can act, kept in step with the config, the ledger and the clock."""

import asyncio
import logging
from collections.abc import Callable, Collection, Coroutine
from datetime import datetime
from typing import Any

from sayso.config import Config
from sayso.core.people.members import holder_of
from sayso.core.people.roster import Roster
from sayso.core.wording.text import shorten
from sayso.ledger import Ledger
from sayso.ledger.access.people import Stored
from sayso.runtime.live.computing import compute

log = logging.getLogger(__name__)

Clock = Callable[[], Coroutine[Any, Any, datetime]]


class LivePeople:
    """Keeps the `Roster`: the config's people, with the ledger's sign-ins and absences."""

    def __init__(self, ledger: Ledger, config: Config, now: Clock) -> None:
        self._ledger, self._config, self._now = ledger, config, now
        self._stored = Stored()
        self._changing = asyncio.Lock()
        self._leavers: set[str] = set()
        self._unrecorded: Config | None = config
        self._accepted = config
        self.roster = config.roster
        self.on_change: Callable[[], None] = lambda: None

    async def fresh(self) -> Roster:
        """Return an up-to-date roster.

        The ledger is read only if the config uses an identity provider's groups or allows
        deputies, or while an absence from before deputies were turned off lasts.
        """
        if self._config.roster.mapped or self._config.policy.delegates or self.roster.changes_at:
            version, due = await self._ledger.people.version(), self.roster.changes_at
            if version != self._stored.version or (due and await self._now() >= due):
                async with self._changing:
                    if version != self._stored.version:
                        await self._rebuild(self._config, await self._ledger.people.stored())
                    elif due == self.roster.changes_at:
                        await self._rebuild(self._config, self._stored)
        return self.roster

    async def adopt(self, config: Config) -> None:
        """Adopt a reloaded config. This needs no ledger, so a removal applies even in an outage."""
        before, self._accepted = _holders(self._accepted), config
        await self.narrow(config, before.keys() - _holders(config).keys())
        self._unrecorded = config

    async def narrow(self, config: Config, leavers: Collection[str]) -> None:
        """Rebuild the roster from `config`, so that anyone whom it lacks can no longer act.

        The next `record` revokes the credentials of `leavers`. Anyone else who is missing keeps
        theirs, and can act again if a later config brings them back.
        """
        async with self._changing:
            await self._rebuild(config, self._stored)
            self._leavers |= {name for name in leavers if not self.roster.principal(name)}

    def dismiss(self, names: Collection[str]) -> None:
        """Have `record` revoke these names' credentials, even if the config has the names."""
        self._leavers.update(names)

    async def record(self) -> None:
        """Record the config's people in the ledger, revoke leavers, and rebuild the roster."""
        if leavers := set(self._leavers):  # Whoever gets the name next must inherit nothing.
            await self._ledger.holders.revoke(leavers)
            self._leavers -= leavers
        # Do not record the default config. It has no file and lists nobody, so it says nothing
        # about who has left.
        if (config := self._unrecorded) and (config.path or "people" in config.outline):
            if ended := await self._ledger.holders.note(config.file_name, _holders(config)):
                log.warning(
                    "Revoked the tokens, sign-ins, links and grants of %s: each name has left the "
                    "config, or now belongs to someone else.",
                    shorten(", ".join(sorted(ended)), 500),
                )
            self._unrecorded = None if self._unrecorded is config else self._unrecorded
        if addresses := self._config.roster.addresses:
            await self._ledger.people.note_names(addresses)
        async with self._changing:
            await self._rebuild(self._config, await self._ledger.people.stored())

    async def _rebuild(self, config: Config, stored: Stored) -> None:
        roster = await compute(roster_of, config, stored, await self._now())
        self._config, self._stored, self.roster = config, stored, roster
        self.on_change()


def _holders(config: Config) -> dict[str, list[str]]:
    return {name: holder_of(each) for name, each in (config.people | config.services).items()}


def roster_of(config: Config, stored: Stored, now: datetime) -> Roster:
    roster, oidc = config.roster.with_former_names(stored.names), config.oidc
    if oidc and oidc.groups:
        members = (member for member in stored.members if member.issuer == oidc.issuer)
        roster = roster.with_members(members, oidc.lapse_after, now)
    if stored.absences:
        roster = roster.with_absences(stored.absences, now, delegation=config.policy.delegates)
    return roster.with_earlier_holders(stored.left) if stored.left else roster
