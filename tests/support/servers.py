"""Real Temporal and PostgreSQL servers on loopback. None outlives the test process."""

import asyncio
import atexit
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
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from sayso.dev import children
from sayso.dev.temporal_server import DevServer
from tests.support.programs import IS_ROOT, postgres_bin

# Below the range that the system hands out by itself, and only even thousands, so that the port
# 1000 above (where `sayso dev` puts the Temporal UI) is never given to anyone else.
_PORTS = [port for port in range(12_000, 31_000) if port // 1000 % 2 == 0]
_reservations = []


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

    def __init__(self, folder, *, port=None, ui=False, durable=False, extra_args=()):
        port = port or free_port()
        super().__init__(Path(folder), port=port, ui_port=port + 1000 if ui else None)
        self._durable, self._extra_args = durable, extra_args
        atexit.register(self.kill)

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()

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


class Postgres:
    def __init__(self, folder):
        self.port = free_port()
        self._folder = Path(folder).absolute()
        self._folder.mkdir(parents=True, exist_ok=True)
        self._log = self._folder / "postgres.log"
        self._child = None
        self._identity = {}
        if IS_ROOT:
            # PostgreSQL refuses to run as root, and nobody else can enter root's folders.
            user = pwd.getpwnam("nobody")
            self._identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            self._folder = Path(tempfile.mkdtemp(prefix="sayso-postgres-", dir="/tmp"))
            shutil.chown(self._folder, user.pw_uid, user.pw_gid)
            atexit.register(shutil.rmtree, self._folder, ignore_errors=True)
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
            "fsync=off",
        ]
        self._child = self._spawn("postgres", *(f"--{setting}" for setting in settings))
        deadline = time.monotonic() + 60
        while self._child.poll() is None and time.monotonic() < deadline:
            with suppress(psycopg.OperationalError), psycopg.connect(self._url("postgres")):
                return self
            time.sleep(0.02)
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
