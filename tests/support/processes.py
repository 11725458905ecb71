"""Runs the real `sayso` command, as a user would. No process outlives the test process."""

import atexit
import json
import os
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx2
import psutil

from sayso.dev import children
from sayso.dev.temporal_binary import find_temporal
from tests.support.servers import free_port

SAYSO = (str(Path(sysconfig.get_path("scripts")) / "sayso"),)
HURRIED = (sys.executable, "-P", str(Path(__file__).with_name("hurried.py")))
"""A `program` for tests that would otherwise wait for a reload, or for a dead worker's tasks."""


def environment(extra=None):
    """Ours, without the developer's own settings and keys, and with plain, wide output."""
    foreign = (
        "SAYSO_",
        "TEMPORAL_",
        "OTEL_",
        "OPENAI_",
        "ANTHROPIC_",
        "FORCE_COLOR",
        "PYTHONDONTWRITE",
    )
    env = {key: value for key, value in os.environ.items() if not key.startswith(foreign)}
    env |= {"SAYSO_TEMPORAL_BIN": find_temporal(), "NO_COLOR": "1", "COLUMNS": "200"}
    return {key: str(value) for key, value in (env | (extra or {})).items()}


def run_sayso(*arguments, cwd, env=None, timeout=60):
    """Run a command to its end. Returns a `subprocess.CompletedProcess` with text output."""
    return subprocess.run(
        [*SAYSO, *map(str, arguments)],
        cwd=cwd,
        env=environment(env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def wait_until(condition, *, timeout=60, explain=lambda: ""):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still waiting after {timeout} s.\n{explain()}"
        time.sleep(0.05)
    return value


def is_alive(process: psutil.Process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Sayso:
    """A command that keeps running, such as `Sayso("worker", "agents.py", cwd=tmp_path)`."""

    def __init__(self, *arguments, cwd, env=None, program=SAYSO):
        self.cwd = Path(cwd)
        self.command = [*map(str, program), *map(str, arguments)]
        self.env = env
        self.process = None
        self._log = None
        atexit.register(self.kill)

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()
        # Pytest shows this only when the test fails.
        print(self.output, file=sys.stderr)

    @property
    def output(self):
        """Standard output and error since the last start."""
        return os.pread(self._log.fileno(), 1 << 26, 0).decode(errors="replace")

    def start(self):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (it is read after the process ends)
        atexit.register(self._log.close)
        self.process = children.spawn(
            self.command,
            cwd=self.cwd,
            env=environment(self.env),
            stdout=self._log,
            stderr=subprocess.STDOUT,
        )
        return self

    def wait_for(self, text, timeout=90):
        """Wait until the output holds `text`."""

        def printed():
            ended = self.process.poll() is not None
            assert text in self.output or not ended, f"Ended without {text!r}:\n{self.output}"
            return text in self.output

        wait_until(printed, timeout=timeout, explain=lambda: f"No {text!r} in:\n{self.output}")

    def family(self):
        """The process and all its descendants, as psutil processes."""
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def stop(self, how=signal.SIGTERM, timeout=30):
        """Signal the process alone, and return its exit status."""
        self.process.send_signal(how)
        return self.process.wait(timeout)

    def kill(self):
        """SIGKILL the process and all its descendants."""
        if self.process is None or self.process.poll() is not None:
            return
        family = []
        with suppress(psutil.NoSuchProcess):
            family = self.family()
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        self.process.wait()
        wait_until(lambda: not any(map(is_alive, family)))


class Dev(Sayso):
    """`Dev("dev", "agents.py", cwd=...)` or `Dev("demo", cwd=...)`, on free ports.

    `start` returns once it is ready, and after a stop comes back on the same ports and data.
    """

    def __init__(self, *arguments, cwd, **options):
        self.port, self.temporal_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        ports = ("--port", self.port, "--temporal-port", self.temporal_port)
        super().__init__(*arguments, *ports, cwd=cwd, **options)

    @property
    def published(self):
        """dev.json, with the people's tokens added to its services'."""
        found = json.loads((self.cwd / ".sayso" / "dev.json").read_text())
        if file := found.get("people_file"):
            found["tokens"] |= json.loads(Path(file).read_text())["tokens"]
        return found

    def start(self):
        super().start()
        try:
            self.wait_for("Sayso is ready")
        except BaseException:
            self.kill()
            raise
        return self

    def http(self, name=None):
        """An HTTP client with the token of `name`, or of the default person."""
        token = self.published["tokens"][name or self.published["default"]]
        headers = {"Authorization": f"Bearer {token}"}
        return httpx2.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)
