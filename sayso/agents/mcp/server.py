"""`MCPServer`, the class that users put among an agent's tools."""

import os
import re
from collections.abc import Mapping, Sequence
from datetime import timedelta

from sayso.agents.tools.base import DEFAULT_TIMEOUT, timeout_of
from sayso.core.addresses import check_url
from sayso.core.errors import ConfigError

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_PREFIX = re.compile(r"[A-Za-z0-9_-]{1,32}")


class ServerDown(Exception):
    """The server cannot be reached, and no call was sent."""


class MCPServer:
    """An MCP server whose tools an agent may call. Policy assesses each call, as for any tool.

    name: what rules call the server, in their `server` key.
    command: the program and its arguments, for a stdio server. Each worker starts its own.
    url: the address of a Streamable HTTP server. Give either `command` or `url`.
    env: environment variables for `command`. The program also gets PATH, HOME and a few more, but
        none of the worker's other variables.
    headers: HTTP headers to send to `url`, such as `Authorization`.
    prefix: put before each tool's name when two servers' names clash. Only the model sees the
        prefix: rules use the server's own name for the tool.
    trust_annotations: treat a tool as `read_only` if the server says that it only reads.
    timeout: how long one call may take, in seconds or as "90s". Ten minutes by default.

    Raises `ConfigError` if an argument is invalid.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str | os.PathLike[str]] | None = None,
        *,
        url: str | None = None,
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        prefix: str | None = None,
        trust_annotations: bool = False,
        timeout: float | str | timedelta = DEFAULT_TIMEOUT,
    ) -> None:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise ConfigError(
                f"MCPServer {name!r} needs another name: up to 64 ASCII letters, digits, dots, "
                "underscores and hyphens, starting with a letter or digit."
            )
        owner = f"MCPServer {name!r}"
        if (command is None) == (url is None):
            raise ConfigError(f"{owner}: give either `command` or `url`.")
        if (env and url) or (headers and command):
            raise ConfigError(f"{owner}: `env` goes with `command`, and `headers` with `url`.")
        if prefix is not None and not (isinstance(prefix, str) and _PREFIX.fullmatch(prefix)):
            raise ConfigError(f"{owner}: `prefix` takes up to 32 letters, digits, _ and -.")
        if not isinstance(trust_annotations, bool):
            raise ConfigError(f"{owner}: `trust_annotations` must be True or False.")
        if url is not None:
            try:
                check_url(str(url))
            except ValueError as error:
                raise ConfigError(f"{owner}: `url` {error}.") from None
        self.name = name
        self.command = None if command is None else _words(owner, command)
        self.url = url and str(url)
        self.env, self.headers = _texts(owner, "env", env), _texts(owner, "headers", headers)
        self.prefix = prefix
        self.trust_annotations = trust_annotations
        self.timeout = timeout_of(owner, timeout)

    def __repr__(self) -> str:
        return f"<MCPServer {self.name}>"

    def offered_as(self, tool: str) -> str:
        """Name a tool for the model: add the prefix, and replace what providers would refuse."""
        joint = "_" if self.prefix and self.prefix[-1].isalnum() else ""
        return re.sub(r"[^A-Za-z0-9_-]", "_", f"{self.prefix or ''}{joint}{tool}")[:64]


def _words(owner: str, command: object) -> list[str]:
    words = command if isinstance(command, list | tuple) else ()
    if not (words and all(isinstance(word, str | os.PathLike) for word in words)):
        raise ConfigError(
            f'{owner}: `command` is a list of words, such as ["uvx", "mcp-server-git"].'
        )
    return [os.fspath(word) for word in words]


def _texts(owner: str, option: str, given: object) -> dict[str, str]:
    if not isinstance(given, Mapping | None):
        raise ConfigError(f"{owner}: `{option}` must be a dict of names and values.")
    for key, value in (given or {}).items():
        if not (isinstance(key, str) and isinstance(value, str)):
            kind = "None. Is a variable unset?" if value is None else "not text."
            raise ConfigError(f"{owner}: in `{option}`, {key!r} is {kind}")
        if option == "headers" and not (key + value).isprintable():
            raise ConfigError(f"{owner}: the header {key!r} holds a line break.")
    return dict(given or {})
