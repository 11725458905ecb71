"""Finds or fetches the programs that tests need. `python -m tests.support.programs` gets all."""

import fcntl
import os
import shutil
import subprocess
import sys
import sysconfig
from functools import cache
from pathlib import Path

from sayso.dev.temporal_binary import CONDA_TOOLS, find_temporal

TOOLS = Path(__file__).resolve().parents[2] / ".tools"
IS_ROOT = os.geteuid() == 0


class MissingProgram(RuntimeError):
    pass


@cache
def postgres_bin() -> Path:
    """The folder that holds `postgres`, `initdb` and `psql`."""

    def find():
        usual = [
            "usr/lib/postgresql/*/bin/postgres",
            "usr/pgsql-*/bin/postgres",
            "opt/homebrew/opt/postgresql*/bin/postgres",
            "usr/local/opt/postgresql*/bin/postgres",
            "Applications/Postgres.app/Contents/Versions/*/bin/postgres",
        ]
        for program in _candidates(["postgres"], usual):
            folder = program.resolve().parent
            # Under root it runs as another user, who must be able to reach it.
            if (folder / "initdb").exists() and (not IS_ROOT or _open_to_all(folder)):
                return folder
        return None

    return _obtain("PostgreSQL's server", find, _conda("postgresql"), _apt("postgresql"))


@cache
def pgbouncer() -> Path:
    def find():
        usual = ["usr/sbin/pgbouncer", "opt/homebrew/bin/pgbouncer", "usr/local/bin/pgbouncer"]
        return next(_candidates(["pgbouncer"], usual), None)

    return _obtain("PgBouncer", find, _apt("pgbouncer"))  # conda-forge does not have it.


@cache
def chromium() -> Path:
    """A browser for Playwright's `executable_path`."""

    def find():
        # The shell is the same engine with no windows, and needs a third of the CPU.
        names = ["chromium-headless-shell", "chromium", "chromium-browser"]
        names += ["google-chrome", "google-chrome-stable"]
        usual = [
            "Applications/Chromium.app/Contents/MacOS/Chromium",
            "Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
        ]
        working = (path for path in _candidates(names, usual) if _works(path, "--version"))
        return next(working, None) or _playwrights_chromium()

    def download():
        _run(sys.executable, "-m", "playwright", "install", "chromium")

    installers = _apt("chromium-headless-shell"), _apt("chromium"), download
    return _obtain("Chromium or Google Chrome", find, *installers)


@cache
def firefox() -> Path:
    """Only `--firefox` needs it."""

    def find():
        usual = ["Applications/Firefox.app/Contents/MacOS/firefox"]
        return next(_candidates(["firefox-esr", "firefox"], usual), None)

    return _obtain("Firefox", find, _apt("firefox-esr"))


@cache
def node_bin() -> Path:
    """The folder that holds `node` and `npm`."""

    def find():
        folders = (node.parent for node in _candidates(["node"]))
        return next((folder for folder in folders if (folder / "npm").exists()), None)

    return _obtain("Node.js with npm", find, _conda("nodejs"), _apt("nodejs", "npm"))


@cache
def docker_compose() -> list[str]:
    """The command for Compose 2 or later. It needs no Docker engine to check a file."""

    def find():
        plugins = ["usr/lib*/docker/cli-plugins/docker-compose"]
        commands = [[str(path), "compose"] for path in _candidates(["docker"])]
        commands += [[str(path)] for path in _candidates(["docker-compose"], plugins)]
        commands += [[str(path)] for path in TOOLS.glob("*/lib*/docker/cli-plugins/docker-compose")]
        # Compose 1 has no `--format`, and reads an older kind of file.
        return next((c for c in commands if _works(*c, "version", "--format", "json")), None)

    return _obtain("Docker Compose 2", find, _conda("docker-compose"), _apt("docker-compose"))


@cache
def curl() -> Path:
    return _obtain("curl", lambda: next(_candidates(["curl"]), None), _conda("curl"), _apt("curl"))


def time_skipping_server() -> Path:
    """Temporal's test server, for `start_time_skipping(test_server_existing_path=...)`."""
    program = Path(sysconfig.get_path("scripts")) / "temporal-test-server"
    if not program.exists():
        raise MissingProgram(f"The tests need {program}. `make test` installs it.")
    return program


def _obtain(what, find, *installers):
    if found := find():
        return found
    TOOLS.mkdir(exist_ok=True)
    failures = []
    with (TOOLS / "fetch.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for install in installers:
            if found := find():
                return found
            try:
                install()
            except MissingProgram as error:
                failures.append(f"\n  {error}")
    if found := find():
        return found
    raise MissingProgram(
        f"The tests need {what}, and fetching it failed. Install it and put it on PATH."
        + "".join(failures)
    )


def _candidates(names, usual=()):
    yield from (Path(found) for name in names if (found := shutil.which(name)))
    for pattern in usual:
        yield from sorted(Path("/").glob(pattern), reverse=True)
    for whole in TOOLS.glob("*/.complete"):
        yield from (path for name in names if (path := whole.parent / "bin" / name).exists())


def _conda(package):
    def install():
        tool = next(filter(None, map(shutil.which, CONDA_TOOLS)), None)
        if not tool:
            raise MissingProgram("conda-forge: none of micromamba, mamba and conda is on PATH")
        prefix = TOOLS / package
        shutil.rmtree(prefix, ignore_errors=True)
        channel = ["--override-channels", "-c", "conda-forge"]
        _run(tool, "create", "-y", "-q", "-p", prefix, *channel, package)
        (prefix / ".complete").touch()

    return install


def _apt(*packages):
    def install():
        if not (IS_ROOT and shutil.which("apt-get")):
            raise MissingProgram(f"on Debian or Ubuntu: sudo apt-get install {' '.join(packages)}")
        _update_apt()
        _run("apt-get", "install", "-y", "-qq", "--no-install-recommends", *packages)

    return install


@cache
def _update_apt():
    _run("apt-get", "update", "-qq")


def _playwrights_chromium():
    # In a child, because Playwright's sync API refuses to start inside an event loop.
    script = (
        "from playwright.sync_api import sync_playwright\n"
        "with sync_playwright() as p: print(p.chromium.executable_path)"
    )
    answer = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    path = Path(answer.stdout.strip())
    return path if path.is_file() else None


def _open_to_all(folder):
    return all(step.stat().st_mode & 0o001 for step in (folder, *folder.parents))


def _works(*command):
    try:
        return subprocess.run(command, capture_output=True, timeout=60).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def _run(*command):
    line = " ".join(map(str, command))
    print(f"Running {line}", file=sys.stderr, flush=True)
    env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    done = subprocess.run(
        command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode:
        raise MissingProgram(f"{line}: {(done.stdout + done.stderr).strip()[-500:]}")


def main():
    servers = find_temporal, time_skipping_server, postgres_bin, pgbouncer
    missing = []
    for finder in (*servers, chromium, node_bin, docker_compose, curl):
        try:
            finder()
        except MissingProgram as error:
            missing.append(str(error))
    sys.exit("\n".join(missing) or 0)


if __name__ == "__main__":
    main()
