"""Commands for MCP servers. The published ones are fetched on first use, at pinned versions."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from tests.support.programs import TOOLS, MissingProgram, node_bin

HERE = Path(__file__).parent
MANIFESTS = HERE.parent / "mcp-servers"


def bare_server(journal, paging="numbered"):
    """See mcp_bare.py. It starts in milliseconds."""
    return [sys.executable, "-S", str(HERE / "mcp_bare.py"), str(journal), paging]


def git_server(repository):
    """PyPI's mcp-server-git, which speaks both generations."""
    return [str(_git() / "bin" / "python"), "-m", "mcp_server_git", "--repository", str(repository)]


def filesystem_server(folder):
    """npm's filesystem server, which speaks only the older generation."""
    script = _filesystem() / "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
    return [str(node_bin() / "node"), str(script), str(folder)]


@cache
def _git():
    pip = ["bin/python", "-m", "pip", "install", "--no-deps", "-r", "requirements.txt"]
    return _installed("git", [[sys.executable, "-m", "venv", "."], pip])


@cache
def _filesystem():
    npm = [node_bin() / "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
    return _installed("filesystem", [npm], PATH=f"{node_bin()}{os.pathsep}{os.environ['PATH']}")


def _installed(name, commands, **env):
    manifests = sorted((MANIFESTS / name).iterdir())
    pinned = hashlib.sha256(b"".join(path.read_bytes() for path in manifests)).hexdigest()
    folder = TOOLS / f"mcp-server-{name}"
    stamp = folder / ".pinned"
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / f"mcp-server-{name}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if stamp.exists() and stamp.read_text() == pinned:
            return folder
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(MANIFESTS / name, folder)
        for command in commands:
            done = subprocess.run(
                command, cwd=folder, env=os.environ | env, capture_output=True, text=True
            )
            if done.returncode:
                output = (done.stdout + done.stderr).strip()[-800:]
                raise MissingProgram(f"The tests need the {name} MCP server:\n{output}")
        stamp.write_text(pinned)
    return folder


if __name__ == "__main__":
    _git()
    _filesystem()
