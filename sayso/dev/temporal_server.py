"""Temporal's development server, run as a child of this process."""

import asyncio
import os
import signal
import subprocess
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import IO

from sayso.core.errors import Conflict, Unavailable
from sayso.dev import children, locks, ports
from sayso.dev.temporal_binary import find_temporal

NAMESPACE = "default"
RETENTION = timedelta(days=90)
_START_SECONDS = 60
_DYNAMIC_CONFIG = (
    "system.enableActivityEagerExecution=true",
    "matching.numTaskqueueReadPartitions=1",
    "matching.numTaskqueueWritePartitions=1",
    "history.transferProcessorMaxPollRPS=200",  # At 20, each step of a run would take 50 ms.
    "frontend.enableServerVersionCheck=false",  # It would call Temporal's own site.
)


class DevServer:
    """A `temporal server start-dev` process on loopback, with its database and log in `folder`."""

    def __init__(self, folder: Path, *, port: int, ui_port: int | None = None) -> None:
        self.folder = folder.absolute()
        self.port = port
        self.ui_port = ui_port
        self.binary = find_temporal()
        self.address = f"{ports.LOOPBACK}:{port}"
        self.ui_url = f"http://{ports.LOOPBACK}:{ui_port}" if ui_port else None
        self.log = self.folder / "temporal.log"
        self._unfinished = self.folder / "unfinished"
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def launch(self) -> None:
        """Start the process and return at once; await `ready` before using it."""
        if self.running:
            return
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.folder / "temporal.lock").open("a+") as lock:
            self._take(lock)
            ports.require_free(self.port, "Temporal", "--temporal-port")
            if self.ui_port:
                purpose = "the Temporal UI (1000 above Temporal's)"
                ports.require_free(self.ui_port, purpose, "--temporal-port")
            self._discard_half_made_database()
            locks.note_holder(lock, None)
            self._child = self._spawn(lock)
            locks.note_holder(lock, self._child.pid)

    async def ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not await self._prepare_namespace():
            if not self.running:
                raise self.failure("stopped while starting")
            if time.monotonic() > deadline:
                raise self.failure(f"was not ready after {_START_SECONDS} s")
            await asyncio.sleep(0.02)
        self._mark_database_whole()

    def stop(self) -> None:
        # A graceful stop can wait a minute for long polls. Acknowledged writes are on disk already.
        if self._child:
            children.stop(self._child, grace=0.5)

    def kill(self) -> None:
        if self._child:
            children.stop(self._child, grace=0, first=signal.SIGKILL)

    def failure(self, what: str) -> Unavailable:
        lines = self.log.read_text(errors="replace").splitlines()[-5:]
        tail = "".join(f"\n  {line[:300]}" for line in lines if line)
        return Unavailable(f"Temporal ({self.binary}) {what}. Its log is {self.log}{tail}")

    def _take(self, lock: IO[str]) -> None:
        """Take the lock, first killing any earlier server that outlived its parent.

        Only the server inherits the lock. So while the file is locked, the process id in it is that
        server's, and cannot have been reused by another process.
        """
        deadline = time.monotonic() + 5
        survivor, contested = locks.holder(lock), False
        while not locks.try_lock(lock):
            contested = True
            if time.monotonic() > deadline:
                raise Conflict(
                    f"An earlier Temporal server still uses {self.folder}. "
                    "Stop it, or choose another --data-dir."
                )
            if survivor:
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(survivor, signal.SIGKILL)
                survivor = None
            time.sleep(0.02)
        # A dying process can let go of its lock a moment before its ports.
        ours = [port for port in (self.port, self.ui_port) if port]
        while contested and any(map(ports.is_listening, ours)) and time.monotonic() < deadline:
            time.sleep(0.02)

    def _discard_half_made_database(self) -> None:
        """Delete a database whose creation was interrupted. It is empty and cannot be repaired."""
        if self._unfinished.exists() or not (self.folder / "temporal.db").exists():
            self._unfinished.touch()
            for file in self.folder.glob("temporal.db*"):
                file.unlink()

    def _mark_database_whole(self) -> None:
        self._unfinished.unlink(missing_ok=True)
        # Sync the deletion. If a power cut restored the marker, the next start would discard real
        # runs.
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def _spawn(self, lock: IO[str]) -> subprocess.Popen[bytes]:
        env = {key: value for key, value in os.environ.items() if not key.startswith("TEMPORAL_")}
        with self.log.open("wb") as log:
            try:
                return children.spawn(
                    self._command(),
                    cwd=self.folder,
                    env=env,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock.fileno()],
                )
            except OSError as error:
                raise self.failure(f"cannot be run: {error.strerror}") from None

    def _command(self) -> list[str]:
        command = [str(self.binary), "server", "start-dev"]
        command += ["--ip", ports.LOOPBACK, "--port", str(self.port)]
        command += ["--ui-port", str(self.ui_port)] if self.ui_port else ["--headless"]
        # Relative, because the server puts this name into a URL without escaping it.
        command += ["--db-filename", "temporal.db", "--sqlite-pragma", "journal_mode=WAL"]
        command += ["--sqlite-pragma", "synchronous=FULL"]
        for setting in _DYNAMIC_CONFIG:
            command += ["--dynamic-config-value", setting]
        return command

    async def _prepare_namespace(self) -> bool:
        """Set the namespace's retention period. Return False if the server does not answer yet."""
        # Imported late, so that the server boots while the SDK loads.
        from temporalio.api.workflowservice.v1 import UpdateNamespaceRequest
        from temporalio.service import ConnectConfig, RPCError, ServiceClient

        if not all(ports.is_listening(port) for port in (self.port, self.ui_port) if port):
            return False
        update = UpdateNamespaceRequest(namespace=NAMESPACE)
        update.config.workflow_execution_retention_ttl.FromTimedelta(RETENTION)
        try:
            client = await ServiceClient.connect(ConnectConfig(self.address))
            await client.workflow_service.update_namespace(update, timeout=timedelta(seconds=5))
        except (RPCError, RuntimeError):
            return False
        return True
