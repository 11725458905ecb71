"""The processes of one section: a Temporal server, Sayso by its real commands, and peers."""

import asyncio
import os
import shutil
import signal
import sys
import tempfile
import uuid
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import psutil

from benchmarks import users
from benchmarks.contenders import trace
from benchmarks.provider import Provider
from benchmarks.users import PeerUser, SaysoUser, WrongResult
from sayso.dev import children
from sayso.runtime.runtime import open_ledger
from sayso.runtime.settings import Settings
from tests.support.processes import Dev, Sayso, run_sayso
from tests.support.servers import Postgres, TemporalServer, free_port

ROOT = Path(__file__).parent.parent
AGENTS = "benchmarks.contenders.agents"
ADOPTED = "adopted"
_CONFIG = ROOT / "benchmarks" / "contenders" / "sayso.yaml"
_PEER = (sys.executable, "-m", "benchmarks.contenders.serve")


def cpu_seconds(*processes: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


@dataclass
class Contender:
    name: str
    user: PeerUser
    programs: dict[str, Sayso]
    """By role: "both", or "api" and "worker"."""
    folder: Path
    reads: int = 0
    """How many read-only calls each run makes before its gated call."""

    @property
    def processes(self) -> dict[str, psutil.Process]:
        return {role: psutil.Process(each.process.pid) for role, each in self.programs.items()}

    def megabytes(self) -> float:
        """The resident memory of the process that runs the workflows."""
        return (self.processes.get("worker") or self.processes["both"]).memory_info().rss / 1e6

    def traced(self) -> dict[str, list[int]]:
        return trace.read(self.folder / "trace")

    async def finish(self, run: str, order: str) -> None:
        lines = [trace.order_line(order, line) for line in range(self.reads)]
        expected = " ".join(["Done.", *lines, f"Refunded {order}."])
        if (output := await self.user.result(run)) != expected:
            raise WrongResult(f"{self.name} answered {output!r} for the order {order}.")

    def tool_starts(self, orders: Sequence[str]) -> dict[str, int]:
        """When the gated tool began for each order.

        That call and each of the order's reads must have run once, and no other call at all.
        """
        reads = (trace.read_key(order, line) for order in orders for line in range(self.reads))
        traced, wanted = self.traced(), {*orders, *reads}
        for key in wanted | traced.keys():
            if len(times := traced.get(key, ())) != (key in wanted):
                raise WrongResult(f"{self.name} ran its tool {len(times)} times for {key}.")
        return {order: traced[order][0] for order in orders}


class Lab:
    def __init__(
        self, folder: Path, http: aiohttp.ClientSession, provider: Provider, cleanup: ExitStack
    ) -> None:
        self.provider = provider
        self._folder, self._http, self._cleanup = folder, http, cleanup
        self._programs: list[Sayso] = []
        self._config = Path(shutil.copy(_CONFIG, folder))
        self._postgres: Postgres | None = None
        self.temporal_address = ""
        self.temporal: psutil.Process | None = None

    def home(self, name: str) -> tuple[Path, dict[str, str]]:
        """A contender's working folder and environment."""
        folder = self._folder / name
        folder.mkdir(exist_ok=True)
        env = {"PYTHONPATH": str(ROOT), trace.VARIABLE: str(folder / "trace")}
        env |= {"SAYSO_CONFIG": str(self._config), "TEMPORAL_ADDRESS": self.temporal_address}
        env[trace.MODEL_URL] = self.provider.url
        return folder, {key: value for key, value in env.items() if value}

    def own(self, program: Sayso) -> Sayso:
        self._programs.append(program)
        self._cleanup.callback(program.kill)
        return program

    async def sayso(
        self, *, split: bool = True, ledger: str = "PostgreSQL", people: Sequence[str] = ()
    ) -> Contender:
        """Start Sayso, and with it the Temporal server. `people` are added to the config.

        Unless it is `split` into an API and a worker, it is `sayso dev`, whose ledger is SQLite.
        """
        added = "".join(f"  {name}: {{}}\n" for name in people)
        self._config.write_text(_CONFIG.read_text().replace("people:\n", f"people:\n{added}", 1))
        if split:
            return await self.api_and_worker("sayso", self.new_ledger(ledger), people)
        folder, env = self.home("sayso")
        dev = self.own(Dev("dev", AGENTS, cwd=folder, env=env)).start()
        self.temporal_address = dev.published["temporal_address"]
        self.temporal = _working_in(folder / ".sayso" / "temporal")
        user = SaysoUser(self._http, dev.url, dev.published["tokens"])
        return self._announced(Contender("sayso", user, {"both": dev}, folder, self.provider.reads))

    async def adopted(self, ledger: str) -> Contender:
        """Start a second Sayso, whose agent is Pydantic AI's."""
        own_queue = {"SAYSO_TASK_QUEUE": ADOPTED}
        agents = "benchmarks.contenders.adopted"
        return await self.api_and_worker(ADOPTED, self.new_ledger(ledger), (), own_queue, agents)

    def peers(
        self, names: Sequence[str], *, split: bool = True, slots: int | None = None
    ) -> list[Contender]:
        """Start peers. `slots` raises how many activities each worker runs at once."""
        peers = []
        for name in names:
            label = f"{name}, {slots:,} slots" if slots else name
            (folder, env), port = self.home(label), free_port()
            env |= {trace.SLOTS: str(slots)} if slots else {}
            programs = {
                role: self.own(Sayso(name, role, port, cwd=folder, env=env, program=_PEER)).start()
                for role in (("api", "worker") if split and name != "langgraph" else ("both",))
            }
            user = PeerUser(self._http, f"http://127.0.0.1:{port}")
            peers.append(Contender(label, user, programs, folder, self.provider.reads))
        for peer in peers:
            for program in peer.programs.values():
                program.wait_for("The peer is ready")
        return [self._announced(peer) for peer in peers]

    def logs(self) -> str:
        started = (program for program in self._programs if program.process)
        return "\n".join(f"$ {' '.join(each.command)}\n{each.output[-2000:]}" for each in started)

    def new_ledger(self, database: str) -> str:
        """The URL of an empty "SQLite" or "PostgreSQL" database, which syncs every commit."""
        if database == "SQLite":
            return f"sqlite:///{self._folder}/{uuid.uuid4().hex}.db"
        if self._postgres is None:
            self._postgres = self._cleanup.enter_context(
                Postgres(self._folder / "pg", durable=True)
            )
        return self._postgres.new_database()

    async def api_and_worker(
        self,
        name: str,
        ledger_url: str,
        people: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        agents: str = AGENTS,
    ) -> Contender:
        """With `env` it has a task queue of its own, and may be of another checkout."""
        if self.temporal is None:
            server = self._cleanup.enter_context(
                TemporalServer(self._folder / "temporal", durable=True)
            )
            self.temporal_address = server.address
            self.temporal = _working_in(server.folder)
        (folder, usual), port = self.home(name), free_port()
        usual["SAYSO_DATABASE_URL"] = ledger_url
        names = ("ana", "ben", "cy", "backend", *people)
        if env:
            env = {**usual, "SAYSO_TASK_QUEUE": name.replace(" ", "-"), **env}
            made = {n: run_sayso("token", "create", n, cwd=folder, env=env) for n in names}
            tokens = {n: done.stdout.split()[0] for n, done in made.items()}
        else:
            env, settings = usual, Settings(data_dir=folder / ".sayso", database_url=ledger_url)
            async with open_ledger(settings) as ledger:
                tokens = {each: await ledger.tokens.create(each) for each in names}
        programs = {
            "api": self.own(Sayso("api", "--port", port, cwd=folder, env=env)).start(),
            "worker": self.own(Sayso("worker", agents, cwd=folder, env=env)).start(),
        }
        programs["api"].wait_for("The API is ready")
        programs["worker"].wait_for("The worker is ready")
        user = SaysoUser(self._http, f"http://127.0.0.1:{port}", tokens)
        return self._announced(Contender(name, user, programs, folder, self.provider.reads))

    def _announced(self, contender: Contender) -> Contender:
        pids = ", ".join(f"{role} {each.pid}" for role, each in contender.processes.items())
        say(f"{contender.name}: pid {pids}; Temporal pid {self.temporal.pid}")
        return contender


def _working_in(folder: Path) -> psutil.Process:
    """Temporal is the one descendant whose working folder is its own."""
    family = psutil.Process().children(recursive=True)
    return next(each for each in family if each.as_dict(["cwd"])["cwd"] == str(folder.resolve()))


@asynccontextmanager
async def opened(reads: int = 0) -> AsyncIterator[Lab]:
    with tempfile.TemporaryDirectory(prefix="sayso-bench-") as folder, ExitStack() as cleanup:
        async with users.session() as http, Provider(reads).serving() as provider:
            lab = Lab(Path(folder), http, provider, cleanup)
            try:
                yield lab
            except Exception as error:
                error.add_note(lab.logs())
                raise


@contextmanager
def profiling(contender: Contender, folder: Path | None, label: str) -> Iterator[None]:
    """With a folder, py-spy samples the contender's processes for the length of the block."""
    spies = []
    for role, process in contender.processes.items() if folder else ():
        folder.mkdir(parents=True, exist_ok=True)
        output = folder / f"{label}-{contender.name}-{role}.txt"
        command = [find_py_spy(), "record", "--pid", str(process.pid), "--output", output]
        command += ["--format", "raw", "--gil", "--nonblocking"]
        spies.append(children.spawn(command, stdout=sys.stderr))
    try:
        yield
    finally:
        for spy in spies:
            children.stop(spy, grace=30, first=signal.SIGINT)


def find_py_spy() -> str | None:
    places = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    return shutil.which("py-spy", path=places)


async def settle() -> None:
    """Let work that trails a reply finish, such as a workflow task's last write."""
    await asyncio.sleep(0.15)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
