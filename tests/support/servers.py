"""Real Temporal, PostgreSQL and PgBouncer servers on loopback. None outlives the test process."""

import asyncio
import atexit
import json
import pwd
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from sayso.dev import children
from sayso.dev.temporal_server import DevServer
from tests.support.programs import IS_ROOT, pgbouncer, postgres_bin

# Below the range that the system hands out by itself, and only even thousands, so that the port
# 1000 above (where `sayso dev` puts the Temporal UI) is never given to anyone else.
_PORTS = [port for port in range(12_000, 31_000) if port // 1000 % 2 == 0]
_reservations = []
PROMPT_TIMERS = {
    "history.timerProcessorMaxTimeShift": "10ms",
    "history.workflowIdReuseMinimalInterval": "0s",
}
"""Temporal's dynamic config. By default a timer, a retry and a continue-as-new take a second."""


def free_port() -> int:
    """A TCP port that no other test process will get while this one lives. So is port + 1000."""
    while True:
        port = random.SystemRandom().choice(_PORTS)
        # Holding the UDP port of the same number is the reservation.
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind(("127.0.0.1", port))
            for wanted in (port, port + 1000):
                socket.create_server(("127.0.0.1", wanted)).close()
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            atexit.register(reservation.close)
            return port


class TemporalServer(DevServer):
    """The server of `sayso dev`. Its data survives `kill()`; `durable` adds the full disk sync."""

    def __init__(
        self, folder, *, port=None, ui=False, durable=False, dynamic_config=None, extra_args=()
    ):
        port = port or free_port()
        super().__init__(Path(folder), port=port, ui_port=port + 1000 if ui else None)
        self._durable, self._extra_args = durable, [*extra_args]
        for name, value in (dynamic_config or {}).items():
            self._extra_args += ["--dynamic-config-value", f"{name}={json.dumps(value)}"]
        atexit.register(self.kill)

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()  # `stop` would wait half a second, and then kill it all the same.

    def start(self):
        """Return once the server takes work."""
        self.launch()
        try:
            # In a thread, because the caller may already be inside an event loop.
            with ThreadPoolExecutor(1) as pool:
                pool.submit(asyncio.run, self.ready()).result()
        except BaseException:
            self.kill()
            raise
        return self

    def _command(self):
        command = super()._command()
        if not self._durable:
            command[command.index("synchronous=FULL")] = "synchronous=OFF"
        return [*command, *self._extra_args]


def _home(folder):
    """A server's folder, and the options for `spawn` that say whom it runs as."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    if not IS_ROOT:
        return Path(folder).absolute(), {}
    # PostgreSQL and PgBouncer refuse to run as root, and nobody else can enter root's folders.
    user = pwd.getpwnam("nobody")
    home = Path(tempfile.mkdtemp(prefix="sayso-postgres-", dir="/tmp"))
    shutil.chown(home, user.pw_uid, user.pw_gid)
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    return home, {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


def _answers(child, url):
    """Wait until the server takes a connection. False if it ends first, or takes a minute."""
    deadline = time.monotonic() + 60
    while child.poll() is None and time.monotonic() < deadline:
        with suppress(psycopg.OperationalError), psycopg.connect(url):
            return True
        time.sleep(0.02)
    return False


class Postgres:
    def __init__(self, folder, *, durable=False):
        self._durable = durable
        self.port = free_port()
        self._log = Path(folder).absolute() / "postgres.log"
        self._folder, self._identity = _home(folder)
        self._child = None
        self._data = self._folder / "pgdata"
        atexit.register(self.stop)

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()

    def start(self):
        if self._child and self._child.poll() is None:
            return self
        if not self._data.exists():
            options = ["-U", "sayso", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
            if self._spawn("initdb", *options).wait():
                raise RuntimeError(f"initdb failed:\n{self._log.read_text()}")
        settings = [
            f"port={self.port}",
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            "max_connections=300",
            f"fsync={'on' if self._durable else 'off'}",
        ]
        self._child = self._spawn("postgres", *(f"--{setting}" for setting in settings))
        if _answers(self._child, self._url("postgres")):
            return self
        self.kill()
        raise RuntimeError(f"PostgreSQL did not start:\n{self._log.read_text()}")

    def stop(self):
        if self._child:
            children.stop(self._child, grace=20, first=signal.SIGINT)

    def kill(self):
        """SIGKILL the server and its backends, which would otherwise block the next start."""
        if not self._child or self._child.poll() is not None:
            return
        self._child.send_signal(signal.SIGSTOP)  # So that it forks no more of them.
        backends = psutil.Process(self._child.pid).children()
        for backend in backends:
            with suppress(psutil.NoSuchProcess):
                backend.kill()
        for backend in backends:
            with suppress(psutil.NoSuchProcess):
                while backend.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.005)
        children.stop(self._child, grace=0, first=signal.SIGKILL)

    def demote(self):
        """Start again as a hot standby, as a primary does after a failover."""
        self.stop()
        (self._data / "standby.signal").touch()
        self.start()

    def promote(self):
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute("SELECT pg_promote()")

    @contextmanager
    def unreachable(self, url):
        """Cut one database off for the length of the block."""
        name = url.rpartition("/")[2]
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
            sessions = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s"
            connection.execute(sessions, [name])
            try:
                yield
            finally:
                connection.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")

    def new_database(self) -> str:
        """The URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://sayso@127.0.0.1:{self.port}/{database}"

    def _spawn(self, program, *arguments):
        with self._log.open("ab") as log:
            return children.spawn(
                [postgres_bin() / program, "-D", self._data, *arguments],
                death_signal=signal.SIGQUIT,  # Unlike SIGKILL, this ends the backends too.
                cwd=self._folder,
                stdout=log,
                stderr=subprocess.STDOUT,
                **self._identity,
            )


class PgBouncer:
    """A pooler in transaction mode, which changes a client's session as often as it can."""

    def __init__(self, folder, postgres):
        self.port = free_port()
        self._postgres = postgres
        self._log = Path(folder).absolute() / "pgbouncer.log"
        self._folder, self._identity = _home(folder)

    def __enter__(self):
        lines = [
            "[databases]",
            f"* = host=127.0.0.1 port={self._postgres.port} user=sayso",
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = any",
            "pool_mode = transaction",
            "default_pool_size = 4",
            "server_round_robin = 1",
            "server_idle_timeout = 5",
        ]
        (settings := self._folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        settings.chmod(0o644)
        with self._log.open("ab") as log:
            self._child = children.spawn(
                [pgbouncer(), settings],
                cwd=self._folder,
                stdout=log,
                stderr=subprocess.STDOUT,
                **self._identity,
            )
        if not _answers(self._child, self.new_database()):
            self.__exit__()
            raise RuntimeError(f"PgBouncer did not start:\n{self._log.read_text()}")
        return self

    def __exit__(self, *exception):
        children.stop(self._child, grace=0, first=signal.SIGKILL)

    def new_database(self) -> str:
        """The URL of a new, empty database, by way of the pooler."""
        return self._postgres.new_database().replace(f":{self._postgres.port}/", f":{self.port}/")
