"""Two APIs and two workers on PostgreSQL and Temporal, and the ways to hurt each."""

import asyncio
import itertools
import signal
import subprocess
import sys
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from sayso.dev import children
from sayso.ledger.keys import new_key
from tests.chaos.channel import Receiver
from tests.chaos.links import Link
from tests.support.processes import SAYSO, environment
from tests.support.servers import Postgres, TemporalServer, free_port

HERE = Path(__file__).parent
# Long enough to miss the heartbeat and the workflow task's timeout, which are both 10 s.
FREEZE_SECONDS = 12
# So that runs continue as new in the middle of their waits.
SHORT_HISTORIES = ["--dynamic-config-value", "limit.historyCount.suggestContinueAsNew=50"]
# One API's clock is this far ahead, and after each restart as far the other way.
SKEW_SECONDS = 90
SKEWED = [(sys.executable, "-m", "tests.chaos.skewed", str(n * SKEW_SECONDS)) for n in (1, -1)]
# Every other reload adds this rule, so a call can be denied after its approval.
_EXTRA_RULE = '  - {name: frozen, tool: upsert, when: "args.amount >= 5000", effect: deny}\n'


class Process:
    """A `sayso` command, started again whenever it ends, as a supervisor would."""

    def __init__(self, log, arguments, env, programs=(SAYSO,)):
        """Each start takes the next of `programs`."""
        self.log, self._arguments, self._env = log, arguments, env
        self._programs = itertools.cycle(programs)
        self._child, self._offset = None, 0

    async def supervise(self):
        try:
            while True:
                with self.log.open("ab") as log:
                    self._offset = log.tell()
                    self._child = children.spawn(
                        [*next(self._programs), *self._arguments],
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
            await asyncio.sleep(FREEZE_SECONDS)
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
        await _to_its_end(self._server.kill)
        await asyncio.sleep(1)
        await _to_its_end(self._server.start)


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
    def __init__(self, folder, temporal, postgres, links, channel, settings):
        self.temporal_address, self.channel = temporal.address, channel
        self.database_url = postgres.new_database()
        self.tool_log = folder / "tools.jsonl"
        self.tool_log.touch()
        self.faults, self.folder = Counter(), folder
        config, ports = ConfigFile(folder / "sayso.yaml"), [free_port(), free_port()]
        self.urls = [f"http://127.0.0.1:{port}" for port in ports]
        self.settings = settings | {
            "SAYSO_DATABASE_URL": self.database_url,
            "SAYSO_CONFIG": config.path,
            "SAYSO_PUBLIC_URL": self.urls[0],
            "CHAOS_LOG": self.tool_log,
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
        self.workers = [Process(folder / f"worker{n}.log", serve, next(envs)) for n in (1, 2)]
        self.apis = [
            Process(folder / f"api{n}.log", ["api", "--port", str(port)], next(envs), programs)
            for n, port, programs in zip((1, 2), ports, ([SAYSO], SKEWED), strict=True)
        ]
        self._parts = {
            "worker": self.workers,
            "api": self.apis,
            "temporal": [Server(temporal)],
            "postgres": [Server(postgres)],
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
async def running(folder, seed, without_claim, encrypted):
    """Nothing is left running when the block ends, however it ends."""
    async with AsyncExitStack() as stack:
        temporal = TemporalServer(folder / "temporal", durable=True, extra_args=SHORT_HISTORIES)
        postgres = Postgres(folder / "postgres")
        stack.callback(temporal.kill)
        stack.callback(postgres.kill)
        await asyncio.gather(_to_its_end(temporal.start), _to_its_end(postgres.start))
        links = {
            f"link to {name}": [await stack.enter_async_context(Link(far.port)) for _ in range(4)]
            for name, far in {"postgres": postgres, "temporal": temporal}.items()
        }
        channel = await stack.enter_async_context(Receiver(seed).serving())
        settings = {"CHAOS_WITHOUT_CLAIM": without_claim}
        if encrypted:
            settings |= {"SAYSO_ENCRYPTION_KEYS": new_key(), "SAYSO_SIGNING_KEY": new_key()}
        cluster = Cluster(folder, temporal, postgres, links, channel, settings)
        keepers = [asyncio.create_task(p.supervise()) for p in cluster.workers + cluster.apis]
        try:
            await cluster.ready()
            yield cluster
        finally:
            for keeper in keepers:
                keeper.cancel()
            await asyncio.wait(keepers)
