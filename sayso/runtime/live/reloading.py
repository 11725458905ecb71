"""Reloading the config while the process runs, and recording each change in the ledger."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from sayso.config import Config
from sayso.config.reloading import changes
from sayso.config.reloading.config_file import ConfigFile, RefusedFile
from sayso.config.reloading.narrowing import narrowed
from sayso.core.base import JsonObject
from sayso.core.errors import ConfigError
from sayso.core.runs import timeline
from sayso.core.wording.text import shorten
from sayso.runtime import retention
from sayso.runtime.background import attempt, in_background, repeating, wait_for_event
from sayso.runtime.live.computing import compute
from sayso.runtime.live.truncated_config import note_whole
from sayso.runtime.runtime import Runtime

_POLL_SECONDS = 0.25
# A file must stay unchanged for this long before it is used, in case it is still being written.
_SETTLE_SECONDS = 1.5
_REPORT_SECONDS = 1
Tell = Callable[[str | ConfigError], None]
"""Called on a thread after each reload, with a summary of the changes or the refusal's error."""


async def put_in_force(runtime: Runtime, config: Config) -> str:
    """Replace the config in this process, and return a summary of what differs."""
    differs = changes.summary(changes.between(runtime.config.outline, config.outline))
    await runtime.people.adopt(config)
    _swap(runtime, config, None)
    return differs


def _swap(runtime: Runtime, config: Config, fault: str | None) -> None:
    runtime.config = config
    runtime.processes.adopt(config, fault)
    for listener in runtime.on_reload:
        listener()


async def report(runtime: Runtime) -> None:
    """Publish this process's config to the other processes, and record the config if it is new."""
    await runtime.processes.publish()
    await runtime.processes.refresh()
    await runtime.people.record()
    await note_whole(runtime.ledger, runtime.config)
    await runtime.ledger.budgets.refile_charges(runtime.config.policy.budget_shapes)
    outline = changes.sealed(runtime.config.outline, runtime.ledger.values.digest_key)
    rules = runtime.config.policy.rules

    def describe_change(before: changes.Outline) -> timeline.NewEvent:
        # Release 0.2.0 stored a rule with its secrets, which must not be copied into the event.
        for name in outline.get(changes.VARIABLES, {}).keys() - before.get(changes.VARIABLES, {}):
            if before.get("rules", {}).get(name) == rules[name].as_written():
                before["rules"][name] = outline["rules"][name]
        found = changes.between(before, outline)
        summary = f"The config changed ({changes.summary(found)})"
        return timeline.config_changed(summary, found, socket.gethostname())

    await runtime.ledger.changes.record(outline, describe_change)
    await retention.settle(runtime)


class Reloader:
    """Polls the config file, and adopts or refuses each new version."""

    def __init__(self, runtime: Runtime, file: ConfigFile, tell: Tell) -> None:
        self._runtime, self._file, self._tell = runtime, file, tell
        self._tried = file.at_start
        self._good = runtime.config
        self._salvaged: dict[str, JsonObject] = {}
        """The latest readable sections of the files that were refused since the last good one."""
        self._missed: set[str] = set()
        """The people and services that any of those refused files lacked."""
        self._is_asked = False
        self._reported = asyncio.Event()
        self._asked = asyncio.Event()
        self._unreported = asyncio.Event()
        self._refusals: list[str] = []

    def ask(self) -> None:
        """Reload the file even if it is unchanged, and accept it even if it looks truncated."""
        self._is_asked = True
        self._asked.set()

    def watching(self) -> AbstractAsyncContextManager[None]:
        return repeating(_POLL_SECONDS, self._look, "reload the config", wake=self._asked)

    async def keep_reporting(self) -> None:
        """Record each reload in the ledger, retrying through outages.

        This is a separate task, so that a ledger outage cannot delay a reload that removes someone.
        """
        while True:
            await self._unreported.wait()
            self._unreported.clear()
            while not await attempt(self._report, "record a reload"):  # noqa: ASYNC110
                await asyncio.sleep(_SETTLE_SECONDS)
            self._reported.set()

    async def _look(self) -> None:
        is_asked, self._is_asked = self._is_asked, False
        if (content := await asyncio.to_thread(self._file.read)) == self._tried and not is_asked:
            return
        self._file.confirmed = content if is_asked else None
        loading = compute(self._load, content)
        loaded, _ = await asyncio.gather(loading, asyncio.sleep(_SETTLE_SECONDS))
        if await asyncio.to_thread(self._file.read) != content:
            return
        self._tried = content
        if isinstance(loaded, Config):
            self._runtime.people.dismiss(self._replaced_in(loaded))
            self._good, self._salvaged, self._missed = loaded, {}, set()
            outcome: str | ConfigError = await put_in_force(self._runtime, loaded)
        else:
            outcome = await self._refuse(loaded)
        self._reported.clear()
        self._unreported.set()
        # Give `report` time to revoke old credentials before calling `tell`. In `sayso dev`, `tell`
        # creates new credentials, which must not be revoked with the old.
        await wait_for_event(self._reported, _REPORT_SECONDS)
        await compute(self._tell, outcome)

    def _replaced_in(self, config: Config) -> set[str]:
        """Return the names whose credentials must be revoked now that `config` has been accepted.

        These are the names that a refused file lacked, and that `config` also lacks or has changed.
        A name that is back unchanged was probably missing only because the file was half-written.
        """
        good = self._good
        now, before = config.roster.principal, good.roster.principal
        return {name for name in self._missed if now(name) != before(name)}

    def _load(self, content: bytes | str) -> Config | RefusedFile:
        try:
            return self._file.load(content, self._good)
        except RefusedFile as refused:
            return refused

    async def _refuse(self, refused: RefusedFile) -> ConfigError:
        """Stay on the last good config, but still apply any loss of rights in the refused file."""
        self._salvaged |= refused.salvaged.sections
        config = await compute(narrowed, self._good, self._salvaged)
        await self._runtime.people.narrow(config, refused.salvaged.leavers)
        self._missed |= self._good.people.keys() - config.people.keys()
        self._missed |= self._good.services.keys() - config.services.keys()
        fault = str(refused)
        if names := _with_fewer_rights(self._good, config):
            fault += f"\nThe rights that it takes away have ended all the same, for: {names}."
        _swap(self._runtime, config, fault)
        self._refusals.append(fault)
        return ConfigError(fault)

    async def _report(self) -> None:
        await report(self._runtime)
        while self._refusals:
            refused = timeline.config_refused(self._refusals[0], socket.gethostname())
            await self._runtime.ledger.events.add(refused, None)
            del self._refusals[0]


def _with_fewer_rights(good: Config, narrow: Config) -> str:
    def rights(config: Config) -> dict[str, object]:
        deciding = dict.fromkeys(config.roster.channels, True)
        return {**config.people, **config.services, **deciding, "`oidc`": config.oidc}

    after = rights(narrow)
    return shorten(", ".join(n for n, old in rights(good).items() if after.get(n) != old), 500)


@asynccontextmanager
async def reloading(runtime: Runtime, file: ConfigFile, tell: Tell) -> AsyncIterator[Reloader]:
    reloader = Reloader(runtime, file, tell)
    await report(runtime)  # The file may have changed while nothing ran.
    async with reloader.watching(), in_background(reloader.keep_reporting()):
        yield reloader
