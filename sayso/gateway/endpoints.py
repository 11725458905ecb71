"""The two ways to reach the upstream MCP server: a command to start, or a URL."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

import httpx2

from sayso.agents.mcp.http import http_streams
from sayso.agents.mcp.stdio import stdio_streams
from sayso.agents.mcp.wire import Streams
from sayso.core.errors import ConfigError

_OUR_TOKENS = ("SAYSO_TOKEN", "SAYSO_REVIEWER_TOKEN", "SAYSO_GATEWAY_TOKEN")
_LAUNCHER = re.compile(
    r"python[\d.]*|py|uvx?|pipx|node|npx|npm|pnpm|yarn|bunx?|deno|docker|podman|java|dotnet|go"
    r"|env|run|exec|dlx|tool"
)
_GENERIC = {"index", "main", "__main__", "server", "app", "cli", "dist", "build", "src", "bin"}
_OPTIONS_WITH_VALUES = {
    *("-e", "--env", "--env-file", "-v", "--volume", "--mount", "--name", "--network"),
    *("-p", "--package", "--from", "--with", "--python", "--directory", "--project"),
}


class Endpoint(Protocol):
    @property
    def name(self) -> str:
        """The server's default name in rules. It never contains a credential."""

    def open(self) -> AbstractAsyncContextManager[Streams]: ...


class Command:
    def __init__(self, words: Sequence[str]) -> None:
        if shutil.which(words[0]) is None:
            raise ConfigError(
                f"The server's command {words[0]!r} was not found, or cannot be run. "
                "Install it, or give its full path."
            )
        self._words = list(words)

    @property
    def name(self) -> str:
        """The program's name or, for a launcher such as `npx`, the name of what it launches."""
        for before, word in zip(["", *self._words], self._words, strict=False):
            if word.startswith("-") or "=" in word.replace("==", ""):
                continue
            name = re.sub(r"(@|==|:).*|\.(py|[cm]?js|ts|jar|exe|cmd|sh)$", "", Path(word).name)
            if name and before not in _OPTIONS_WITH_VALUES and not _LAUNCHER.fullmatch(name):
                # Many servers have a generic name such as index.js. Use the name of a folder above
                # the file, or those servers would all have one name and share grants.
                names = [name, *reversed(Path(word).absolute().parts[1:-1])]
                name = next((each for each in names if each not in _GENERIC), name)
                return re.sub(r"[^\w.-]+", "-", name)[:64]
        return "server"

    def open(self) -> AbstractAsyncContextManager[Streams]:
        # With one of our tokens, a server could claim calls or approve its own.
        env = {key: value for key, value in os.environ.items() if key not in _OUR_TOKENS}
        return stdio_streams(self._words, env)


class Address:
    def __init__(self, url: str, headers: Mapping[str, str] | None = None) -> None:
        try:
            self._url = httpx2.URL(url)
        except httpx2.InvalidURL:
            self._url = httpx2.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise ConfigError("--upstream needs a URL such as https://example.com/mcp.")
        self._headers = dict(headers or {})

    @property
    def name(self) -> str:
        return self._url.host + (f"-{self._url.port}" if self._url.port else "")

    def open(self) -> AbstractAsyncContextManager[Streams]:
        return http_streams(str(self._url), self._headers, "--header")
