"""Putting a changed config in force while the process runs, and on the record."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from sayso.config import Config, changes
from sayso.config.config_file import ConfigFile
from sayso.core import timeline
from sayso.core.errors import ConfigError
from sayso.core.text import describe
from sayso.runtime.background import attempt, compute, in_background, repeating
from sayso.runtime.runtime import Runtime

_POLL_SECONDS = 0.25
# A writer that pauses for less than this is never caught half-way.
_SETTLE_SECONDS = 1.5
Tell = Callable[[str | ConfigError], None]
"""Hears a summary of what was reloaded, or why nothing was. It runs on a thread."""


async def put_in_force(runtime: Runtime, config: Config) -> str:
    """Replace the config in this process, and return a summary of what differs."""
    differs = changes.summary(changes.between(runtime.config.outline, config.outline))
    await runtime.people.adopt(config)
    runtime.config = config
    runtime.processes.adopt(config.policy, None)
    for listener in runtime.on_reload:
        listener()
    return differs


async def report(runtime: Runtime) -> None:
    """Tell the other processes what this one runs, and put it on the record if it is new."""
    await runtime.processes.publish()
    await runtime.processes.refresh()
    await runtime.people.record()
    await runtime.ledger.budgets.refile_charges(runtime.config.policy.budget_shapes)
    outline = changes.sealed(runtime.config.outline, runtime.ledger.values.digest_key)

    def describe_change(before: changes.Outline) -> timeline.Entry:
        found = changes.between(before, outline)
        summary = f"The config changed ({changes.summary(found)})"
        return timeline.config_changed(summary, found, socket.gethostname())

    await runtime.ledger.changes.record(outline, describe_change)


class Reloader:
    def __init__(self, runtime: Runtime, file: ConfigFile, tell: Tell) -> None:
        self._runtime, self._file, self._tell = runtime, file, tell
        self._tried = file.in_force
        self._asked = asyncio.Event()
        self._unreported = asyncio.Event()
        self._refusals: list[str] = []

    def ask(self) -> None:
        """Load the file again even if it is unchanged, since what it refers to may not be."""
        self._tried = "asked"
        self._asked.set()

    def watching(self) -> AbstractAsyncContextManager[None]:
        return repeating(_POLL_SECONDS, self._look, "reload the config", wake=self._asked)

    async def keep_reporting(self) -> None:
        """Report apart from reloading, so that an outage of the ledger holds up no removal."""
        while True:
            await self._unreported.wait()
            self._unreported.clear()
            while not await attempt(self._report, "record a reload"):  # noqa: ASYNC110
                await asyncio.sleep(_SETTLE_SECONDS)

    async def _look(self) -> None:
        if (content := await asyncio.to_thread(self._file.read)) == self._tried:
            return
        loading = compute(self._load, content)
        loaded, _ = await asyncio.gather(loading, asyncio.sleep(_SETTLE_SECONDS))
        if await asyncio.to_thread(self._file.read) != content:
            return
        self._tried = content
        if isinstance(loaded, Config):
            self._file.in_force = content
            outcome: str | ConfigError = await put_in_force(self._runtime, loaded)
        else:
            self._runtime.processes.adopt(self._runtime.config.policy, str(loaded))
            self._refusals.append(str(loaded))
            outcome = loaded
        self._unreported.set()
        await compute(self._tell, outcome)

    def _load(self, content: bytes | str) -> Config | ConfigError:
        try:
            return self._file.load(content, self._runtime.config)
        except ConfigError as error:
            return error
        except (Exception, SystemExit) as error:  # A decider's module is the user's code.
            return ConfigError(f"The config could not be loaded: {describe(error)}")

    async def _report(self) -> None:
        await report(self._runtime)
        while self._refusals:
            refused = timeline.config_refused(self._refusals[0], socket.gethostname())
            await self._runtime.ledger.events.add(refused, None)
            del self._refusals[0]


@asynccontextmanager
async def reloading(runtime: Runtime, file: ConfigFile, tell: Tell) -> AsyncIterator[Reloader]:
    reloader = Reloader(runtime, file, tell)
    await report(runtime)  # The file may have changed while nothing ran.
    async with reloader.watching(), in_background(reloader.keep_reporting()):
        yield reloader
