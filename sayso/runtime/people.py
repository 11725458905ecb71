"""This process's view of who can act, kept in step with the config, the ledger and the clock."""

import asyncio
from collections.abc import Callable, Coroutine
from datetime import datetime
from typing import Any

from sayso.config import Config
from sayso.core.roster import Roster
from sayso.ledger import Ledger
from sayso.ledger.people import Stored
from sayso.runtime.background import compute

Clock = Callable[[], Coroutine[Any, Any, datetime]]


class LivePeople:
    def __init__(self, ledger: Ledger, config: Config, now: Clock) -> None:
        self._ledger, self._config, self._now = ledger, config, now
        self._stored = Stored()
        self._changing = asyncio.Lock()
        self._leavers: list[str] = []
        self.roster = config.roster
        self.on_change: Callable[[], None] = lambda: None

    async def fresh(self) -> Roster:
        """Return the roster as of now. It reads the ledger only if the config has a use for it."""
        if self._config.roster.mapped or self._config.policy.delegates:
            version, due = await self._ledger.people.version(), self.roster.changes_at
            if version != self._stored.version or (due and await self._now() >= due):
                async with self._changing:
                    if version != self._stored.version:
                        await self._rebuild(self._config, await self._ledger.people.stored())
                    elif due == self.roster.changes_at:
                        await self._rebuild(self._config, self._stored)
        return self.roster

    async def adopt(self, config: Config) -> None:
        """Take a reloaded config. It needs no ledger, so that a removal holds in an outage too."""
        async with self._changing:
            before = self._config.people
            await self._rebuild(config, self._stored)
            self._leavers += [name for name in before if name not in self.roster.people]

    async def record(self) -> None:
        """Bring the ledger up to date with the config's people, and read what it adds to them."""
        while self._leavers:  # Whoever gets the name next must inherit nothing.
            await self._ledger.tokens.revoke(name := self._leavers[0])
            await self._ledger.links.revoke(name)
            await self._ledger.people.dismiss(name)
            del self._leavers[0]
        if addresses := self._config.roster.addresses:
            await self._ledger.people.note_names(addresses)
        async with self._changing:
            await self._rebuild(self._config, await self._ledger.people.stored())

    async def _rebuild(self, config: Config, stored: Stored) -> None:
        roster = await compute(roster_of, config, stored, await self._now())
        self._config, self._stored, self.roster = config, stored, roster
        self.on_change()


def roster_of(config: Config, stored: Stored, now: datetime) -> Roster:
    roster, oidc = config.roster.with_former_names(stored.names), config.oidc
    if oidc and oidc.groups:
        members = (member for member in stored.members if member.issuer == oidc.issuer)
        roster = roster.with_members(members, oidc.lapse_after, now)
    if config.policy.delegates:
        roster = roster.with_absences(stored.absences, now)
    return roster
