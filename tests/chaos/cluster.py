"""APIs and workers on PostgreSQL and Temporal, and the ways to hurt each."""

import asyncio
import itertools
import signal
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path

import psycopg

from sayso.core.wire.lanes import HEARTBEATS_MISSED
from sayso.dev import children
from sayso.ledger.db.crypto_keys import new_key
from tests.chaos.channel import Receiver
from tests.chaos.links import Link
from tests.chaos.logbook import HURRIED
from tests.support.processes import environment
from tests.support.programs import postgres_bin
from tests.support.servers import PROMPT_TIMERS, Postgres, TemporalServer, free_port

HERE = Path(__file__).parent
# The timeout of a heartbeat and of a workflow task: by default, and in a hurried cluster.
_USUAL_SECONDS, _HURRIED_SECONDS = 10, 5
# So that runs continue as new in the middle of their waits.
_SHORT_HISTORIES = {"limit.historyCount.suggestContinueAsNew": 50}
# How many seconds a process's clock is ahead. Each start takes the next.
RIGHT_CLOCK, WRONG_CLOCK = [0], [-600, 600]
_RIGGED = (sys.executable, "-m", "tests.chaos.rigged")
# Every other reload adds this rule, so a call can be denied after its approval.
_EXTRA_RULE = '  - {name: frozen, tool: upsert, when: "args.amount >= 5000", effect: deny}\n'


class Process:
    """A `sayso` command, started again whenever it ends, as a supervisor would."""

    def __init__(self, log, arguments, env, clocks):
        self.log, self._arguments, self._env = log, arguments, env
        self._timeout = _HURRIED_SECONDS if HURRIED in env else _USUAL_SECONDS
        self._clocks = itertools.cycle(clocks)
        self._child, self._offset = None, 0

    async def supervise(self):
        try:
            while True:
                with self.log.open("ab") as log:
                    self._offset = log.tell()
                    self._child = children.spawn(
                        [*_RIGGED, str(next(self._clocks)), *self._arguments],
                        cwd=self.log.parent,
                        env=self._env,
                        stdout=log,
                        stderr=subprocess.STDOUT,
                    )
                await self._ended(self._child)
                await asyncio.sleep(0.3)
        finally:
            if self._child:
                children.stop(self._child, grace=0, first=signal.SIGKILL)

    async def ready(self):
        while not self._is_ready():  # noqa: ASYNC110  (another process has no event to wait on)
            await asyncio.sleep(0.05)

    async def suffer(self, how):
        child = self._child
        if how == "freeze":
            child.send_signal(signal.SIGSTOP)
            await asyncio.sleep(self._timeout + 2)
            child.send_signal(signal.SIGCONT)
        else:
            child.send_signal(signal.SIGKILL if how == "kill" else signal.SIGTERM)
            await self._ended(child)

    def _is_ready(self):
        if self._child is None or self._child.poll() is not None:
            return False
        with self.log.open("rb") as log:
            log.seek(self._offset)
            return b" is ready" in log.read()

    @staticmethod
    async def _ended(child):
        while child.poll() is None:  # noqa: ASYNC110
            await asyncio.sleep(0.05)


class Server:
    def __init__(self, server):
        self._server = server

    async def ready(self):
        """`suffer` returns only once it is."""

    async def suffer(self, how):
        async with self.down():
            await asyncio.sleep(1)

    @asynccontextmanager
    async def down(self):
        await _to_its_end(self._server.kill)
        yield
        await _to_its_end(self._server.start)


class Temporal(Server):
    async def back_up(self):
        """Copy its database while it works."""

        def copy():
            with (
                closing(sqlite3.connect(self._server.folder / "temporal.db")) as live,
                closing(sqlite3.connect(self._server.folder / "backup")) as backup,
            ):
                live.backup(backup)

        await _to_its_end(copy)

    def restore(self):
        """It must be down."""
        for file in self._server.folder.glob("temporal.db*"):
            file.unlink()
        (self._server.folder / "backup").rename(self._server.folder / "temporal.db")


class LedgerDatabase(Server):
    def __init__(self, server):
        super().__init__(server)
        self.url, self._backup = server.new_database(), None

    async def back_up(self):
        """Dump it while it works, and load the dump into a database beside it."""

        def copy():
            self._backup, tools = self._server.new_database(), postgres_bin()
            dump = subprocess.check_output([tools / "pg_dump", "-Fc", "-Z0", self.url])
            subprocess.run([tools / "pg_restore", "-d", self._backup], input=dump, check=True)

        await _to_its_end(copy)

    async def restore(self):
        """Put the backup in its place under the running processes, as a failover would."""

        def swap():
            (server, name), backup = self.url.rsplit("/", 1), self._backup.rpartition("/")[2]
            with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
                connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
                connection.execute(f"ALTER DATABASE {backup} RENAME TO {name}")

        await _to_its_end(swap)


class ConfigFile:
    def __init__(self, path):
        self.path, usual = path, (HERE / "sayso.yaml").read_text()
        self._versions = itertools.cycle([usual + _EXTRA_RULE, usual])
        path.write_text(usual)

    async def ready(self):
        """Each process reads it again in its own time."""

    async def suffer(self, how):
        """Save another version, which is first left half written for long enough to be read."""
        text = next(self._versions)
        self.path.write_text(text[: text.index("quorum")])
        await asyncio.sleep(3)
        self.path.write_text(text)


async def _to_its_end(function):
    """A server must not come up after a cancelled test has cleared away."""
    work = asyncio.ensure_future(asyncio.to_thread(function))
    try:
        await asyncio.shield(work)
    finally:
        await asyncio.wait([work])


class Cluster:
    def __init__(self, folder, temporal, postgres, links, channel, settings, clocks):
        """It has a worker and an API for each of `clocks`."""
        self.temporal_address, self.channel = temporal.address, channel
        self.temporal, self.ledger = Temporal(temporal), LedgerDatabase(postgres)
        self.database_url = self.ledger.url
        self.logbook = folder / "logbook"
        self.logbook.mkdir()
        self.faults, self.folder = Counter(), folder
        config, ports = ConfigFile(folder / "sayso.yaml"), [free_port() for _ in clocks]
        self.urls = [f"http://127.0.0.1:{port}" for port in ports]
        self.settings = settings | {
            "SAYSO_DATABASE_URL": self.database_url,
            "SAYSO_CONFIG": config.path,
            "SAYSO_PUBLIC_URL": self.urls[0],
            "CHAOS_LOGBOOK": self.logbook,
            "CHAOS_WEBHOOK": channel.url,
            "PYTHONPATH": HERE.parents[1],
        }
        # Each process has links of its own, so one can be cut off while the others go on.
        envs = (
            environment(
                self.settings
                | {
                    "SAYSO_DATABASE_URL": self.database_url.replace(
                        f":{postgres.port}/", f":{to_postgres.port}/"
                    ),
                    "TEMPORAL_ADDRESS": f"127.0.0.1:{to_temporal.port}",
                }
            )
            for to_postgres, to_temporal in zip(*links.values(), strict=True)
        )
        serve = ["worker", str(HERE / "agents.py")]
        self.workers = [
            Process(folder / f"worker{n}.log", serve, next(envs), clock)
            for n, clock in enumerate(clocks, 1)
        ]
        # An API's wrong clock begins the other way from its worker's.
        self.apis = [
            Process(folder / f"api{n}.log", ["api", "--port", str(port)], next(envs), clock[::-1])
            for n, (port, clock) in enumerate(zip(ports, clocks, strict=True), 1)
        ]
        self._parts = {
            "worker": self.workers,
            "api": self.apis,
            "temporal": [self.temporal],
            "postgres": [self.ledger],
            "config": [config],
            **links,
        }
        self._busy = {part: asyncio.Lock() for parts in self._parts.values() for part in parts}

    async def ready(self):
        for part in self._busy:
            await part.ready()

    async def strike(self, kind, how, which, struck):
        """Hurt one part once it is up, set the event `struck`, and wait until it is up again."""
        parts = self._parts[kind]
        first, other = parts[which % len(parts)], parts[(which + 1) % len(parts)]
        part = other if self._busy[first].locked() else first
        async with self._busy[part]:
            await part.ready()
            self.faults[f"{kind} {how}"] += 1
            struck.set()
            await part.suffer(how)
            await part.ready()


@asynccontextmanager
async def running(folder, seed, clocks, encrypted, hurried, without_claim=""):
    """Nothing is left running when the block ends, however it ends.

    A `hurried` cluster has shorter timeouts and sweeps than the defaults, and so recovers sooner.
    """
    settings, dynamic_config = {"CHAOS_WITHOUT_CLAIM": without_claim}, dict(_SHORT_HISTORIES)
    if hurried:
        settings |= {HURRIED: 1, "SAYSO_HEARTBEAT": f"{_HURRIED_SECONDS // HEARTBEATS_MISSED}s"}
        dynamic_config |= PROMPT_TIMERS
        dynamic_config["history.defaultWorkflowTaskTimeout"] = f"{_HURRIED_SECONDS}s"
    async with AsyncExitStack() as stack:
        temporal = TemporalServer(folder / "temporal", dynamic_config=dynamic_config)
        postgres = Postgres(folder / "postgres")
        stack.callback(temporal.kill)
        stack.callback(postgres.kill)
        await asyncio.gather(_to_its_end(temporal.start), _to_its_end(postgres.start))
        links = {
            f"link to {name}": [await stack.enter_async_context(Link(far.port)) for _ in clocks * 2]
            for name, far in {"postgres": postgres, "temporal": temporal}.items()
        }
        channel = await stack.enter_async_context(Receiver(seed).serving())
        if encrypted:
            settings |= {"SAYSO_ENCRYPTION_KEYS": new_key(), "SAYSO_SIGNING_KEY": new_key()}
        cluster = Cluster(folder, temporal, postgres, links, channel, settings, clocks)
        keepers = [asyncio.create_task(p.supervise()) for p in cluster.workers + cluster.apis]
        try:
            await cluster.ready()
            yield cluster
        finally:
            for keeper in keepers:
                keeper.cancel()
            await asyncio.wait(keepers)
