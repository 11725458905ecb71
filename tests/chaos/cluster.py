"""Two APIs and two workers on PostgreSQL and Temporal, and the ways to hurt each."""

import asyncio
import signal
import subprocess
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from sayso.dev import children
from tests.support.processes import SAYSO, environment
from tests.support.servers import Postgres, TemporalServer, free_port

HERE = Path(__file__).parent
# Long enough to miss the heartbeat and the workflow task's timeout, which are both 10 s.
FREEZE_SECONDS = 12
# So that runs continue as new in the middle of their waits.
SHORT_HISTORIES = ["--dynamic-config-value", "limit.historyCount.suggestContinueAsNew=50"]


class Process:
    """A `sayso` command, started again whenever it ends, as a supervisor would."""

    def __init__(self, log, arguments, env):
        self.log, self._arguments, self._env = log, arguments, env
        self._child, self._offset = None, 0

    async def supervise(self):
        try:
            while True:
                with self.log.open("ab") as log:
                    self._offset = log.tell()
                    self._child = children.spawn(
                        [*SAYSO, *self._arguments],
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


async def _to_its_end(function):
    """A server must not come up after a cancelled test has cleared away."""
    work = asyncio.ensure_future(asyncio.to_thread(function))
    try:
        await asyncio.shield(work)
    finally:
        await asyncio.wait([work])


class Cluster:
    def __init__(self, folder, temporal, postgres, without_claim):
        self.temporal_address = temporal.address
        self.database_url = postgres.new_database()
        self.tool_log = folder / "tools.jsonl"
        self.tool_log.touch()
        self.faults = Counter()
        env = environment(
            {
                "TEMPORAL_ADDRESS": temporal.address,
                "SAYSO_DATABASE_URL": self.database_url,
                "SAYSO_CONFIG": HERE / "sayso.yaml",
                "CHAOS_LOG": self.tool_log,
                "CHAOS_WITHOUT_CLAIM": without_claim,
            }
        )
        ports = [free_port(), free_port()]
        self.urls = [f"http://127.0.0.1:{port}" for port in ports]
        serve = ["worker", str(HERE / "agents.py")]
        self.workers = [Process(folder / f"worker{n}.log", serve, env) for n in (1, 2)]
        self.apis = [
            Process(folder / f"api{n}.log", ["api", "--port", str(port)], env)
            for n, port in enumerate(ports, 1)
        ]
        self._parts = {
            "worker": self.workers,
            "api": self.apis,
            "temporal": [Server(temporal)],
            "postgres": [Server(postgres)],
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
async def running(folder, without_claim):
    """Nothing is left running when the block ends, however it ends."""
    async with AsyncExitStack() as stack:
        temporal = TemporalServer(folder / "temporal", durable=True, extra_args=SHORT_HISTORIES)
        postgres = Postgres(folder / "postgres")
        stack.callback(temporal.kill)
        stack.callback(postgres.kill)
        await asyncio.gather(_to_its_end(temporal.start), _to_its_end(postgres.start))
        cluster = Cluster(folder, temporal, postgres, without_claim)
        keepers = [asyncio.create_task(p.supervise()) for p in cluster.workers + cluster.apis]
        try:
            await cluster.ready()
            yield cluster
        finally:
            for keeper in keepers:
                keeper.cancel()
            await asyncio.wait(keepers)
