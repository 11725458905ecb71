"""Commands for MCP servers. The published ones are fetched on first use, at pinned versions."""

import sys
from functools import cache
from pathlib import Path

from tests.support.packages import installed, npm_installed
from tests.support.programs import node_bin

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
    commands = [[sys.executable, "-m", "venv", "."], pip]
    return installed("mcp-server-git", [MANIFESTS / "git/requirements.txt"], commands)


@cache
def _filesystem():
    return npm_installed("mcp-server-filesystem", MANIFESTS / "filesystem")


if __name__ == "__main__":
    _git()
    _filesystem()
