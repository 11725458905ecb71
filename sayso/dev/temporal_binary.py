"""Finding or downloading the Temporal CLI, which contains the development server."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path

from sayso.core.errors import ConfigError, Unavailable
from sayso.dev import children, locks

CONDA_TOOLS = ("micromamba", "mamba", "conda")
_FETCH_SECONDS = 900

# Fetches into an empty folder, and returns the program's path inside it.
_Fetch = Callable[[Path], Path]


def find_temporal() -> Path:
    """Find `temporal` in SAYSO_TEMPORAL_BIN, PATH, our cache, conda-forge or the SDK."""
    if named := os.environ.get("SAYSO_TEMPORAL_BIN"):
        if found := shutil.which(os.path.expanduser(named)):
            return Path(found).absolute()
        raise ConfigError(
            f"SAYSO_TEMPORAL_BIN is {named!r}, which is not a program that can be run. "
            "Point it at the `temporal` program, or unset it to have one found for you."
        )
    if found := shutil.which("temporal"):
        return Path(found).absolute()
    cached = _cache_folder() / "temporal"
    if not shutil.which(cached):
        try:
            _fill_cache(cached)
        except OSError as error:
            raise Unavailable(
                f"Cannot keep Temporal in {cached.parent}: {error}. "
                "Set XDG_CACHE_HOME to a folder that you can write to."
            ) from None
    return cached


def _cache_folder() -> Path:
    usual = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or usual).absolute() / "sayso"


def _fill_cache(cached: Path) -> None:
    cached.parent.mkdir(parents=True, exist_ok=True)
    with (cached.parent / "fetch.lock").open("a") as lock:
        if not locks.try_lock(lock):
            _say("Waiting for another process that is fetching Temporal...\n")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if shutil.which(cached):
            return
        for interrupted in cached.parent.glob("fetch-*"):
            shutil.rmtree(interrupted, ignore_errors=True)
        failures = []
        for source, fetch in _sources():
            staging = Path(tempfile.mkdtemp(prefix="fetch-", dir=cached.parent))
            try:
                program = _with_progress(source, partial(fetch, staging))
                _run([str(program), "--version"])
                # Rename last, so that the cache never holds a partial or broken program.
                program.replace(cached)
                return
            except (OSError, RuntimeError, subprocess.TimeoutExpired) as error:
                failures.append(f"  {source}: {error}\n")
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    raise Unavailable(
        f"The Temporal CLI is not installed, and fetching it failed.\n{''.join(failures)}"
        "Install it (https://docs.temporal.io/cli), then put `temporal` on PATH "
        "or name it in SAYSO_TEMPORAL_BIN."
    )


def _sources() -> list[tuple[str, _Fetch]]:
    sources: list[tuple[str, _Fetch]] = [
        (f"conda-forge, with {name}", partial(_from_conda_forge, tool))
        for name in CONDA_TOOLS
        if (tool := shutil.which(name))
    ]
    return [*sources[:1], ("Temporal's download site", _from_sdk)]


def _from_conda_forge(tool: str, staging: Path) -> Path:
    prefix = staging / "env"
    channel = ["--override-channels", "-c", "conda-forge"]
    _run([tool, "create", "-y", "-q", "-p", str(prefix), *channel, "temporalio-cli"])
    return prefix / "bin" / "temporal"


def _from_sdk(staging: Path) -> Path:
    from temporalio.testing import WorkflowEnvironment

    # The SDK downloads only as part of starting a server.
    async def start_and_stop() -> None:
        server = await WorkflowEnvironment.start_local(download_dest_dir=str(staging))
        await server.shutdown()

    asyncio.run(start_and_stop())
    for program in staging.glob("temporal*"):
        return program
    raise RuntimeError("the download left no program behind")


def _run(command: list[str]) -> None:
    child = children.spawn(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    try:
        output = child.communicate(timeout=_FETCH_SECONDS)[0].decode(errors="replace")
    finally:
        child.kill()
    if child.returncode:
        last_words = " ".join(output.split())[-300:]
        raise RuntimeError(last_words or f"{command[0]} ended with status {child.returncode}")


def _with_progress(source: str, fetch: Callable[[], Path]) -> Path:
    outcome: Future[Path] = Future()

    def work() -> None:
        try:
            outcome.set_result(fetch())
        except Exception as error:
            outcome.set_exception(error)

    began = time.monotonic()
    _say(f"Fetching Temporal from {source} (needed once) ")
    # A daemon, so that Ctrl-C need not wait for the download.
    threading.Thread(target=work, daemon=True).start()
    while not wait([outcome], timeout=1).done:
        _say(".")
    _say(" failed\n" if outcome.exception() else f" done in {time.monotonic() - began:.0f} s\n")
    return outcome.result()


def _say(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)
