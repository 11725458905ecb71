"""Finding the API's address and a token. Keep imports light: `sayso hook` loads this every call."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from sayso.core.addresses import check_url, is_loopback
from sayso.core.errors import ConfigError

PROXY_IS_BUSY = (429, 502, 503, 504)
"""Statuses that are worth a retry when the reply comes from a proxy and not from Sayso."""
DEV_SERVICE = "local-agent"
"""The service that `sayso dev` adds to every config, for the hook and the gateway."""


@dataclass(frozen=True)
class Connection:
    """The API's address, and the token to send to it."""

    url: str
    token: str = field(repr=False)

    @property
    def is_local(self) -> bool:
        """Whether the API is on loopback, in which case HTTP proxies are bypassed.

        A proxy could not reach the API there, and would see the token.
        """
        return is_loopback(urlsplit(self.url).hostname or "")


@dataclass(frozen=True)
class _DevFile:
    """The address and tokens that a running `sayso dev` has written to a file."""

    url: str
    default: str
    tokens: dict[str, str] = field(repr=False)
    people_file: Path | None


def find_connection(
    url: str | None = None,
    token: str | None = None,
    *,
    data_dir: str | Path | None = None,
    name: str | None = None,
    for_agent: bool = False,
) -> Connection:
    """Take the address and token from the arguments, else the environment, else `sayso dev`.

    `name` picks one of the people or services of `sayso dev`, and overrides SAYSO_TOKEN. With no
    name and no token, its admin is picked. `for_agent` picks `DEV_SERVICE` instead, which cannot
    approve. Raises `ConfigError`.
    """
    if name and token:
        raise ConfigError(f"Give a token or the name {name!r}, not both.")
    url = url or os.environ.get("SAYSO_URL", "").strip()
    url = url and _checked_url(url)
    token = None if name else token or os.environ.get("SAYSO_TOKEN", "").strip()
    if url and token:
        return Connection(url, _checked_token(token))

    path = dev_folder(data_dir) / "dev.json"
    dev = _read(path)
    if dev is None and not url:
        raise ConfigError(
            f"Cannot find Sayso: SAYSO_URL is not set, and there is no {path}. "
            "Start `sayso dev` in this folder, name its data folder (such as shop/.sayso), "
            "or set SAYSO_URL and SAYSO_TOKEN."
        )
    # Never send a token of `sayso dev` to any address but that of the server that made it.
    if dev is None or (url and url != _checked_url(dev.url)):
        if name:
            raise ConfigError(
                f"Cannot act as {name}: that needs a `sayso dev` at {url}, and {path} names none. "
                "Set SAYSO_TOKEN to their token instead."
            )
        raise ConfigError(
            f"There is no token for {url}. Set SAYSO_TOKEN; `sayso token create NAME` makes one."
        )
    token = token or _dev_token(dev, name or (DEV_SERVICE if for_agent else dev.default))
    return Connection(_checked_url(dev.url), _checked_token(token))


def _dev_token(dev: _DevFile, name: str) -> str:
    tokens = dev.tokens
    if name not in tokens and name == DEV_SERVICE:
        raise ConfigError(
            f"`sayso dev` has no token for its service {name}. Restart it, and give that name to "
            "no person or group."
        )
    if name not in tokens and dev.people_file:
        people = _read(dev.people_file)
        # An agent can edit dev.json, so check its address against the one in the people's file.
        # Otherwise the agent could have people's tokens sent to a server of its own.
        if people is None or people.url != dev.url:
            raise ConfigError(
                f"{dev.people_file} has no tokens for {dev.url}. Restart `sayso dev` as this user."
            )
        tokens = people.tokens | tokens
    if name not in tokens:
        from sayso.core.wording.text import did_you_mean

        raise ConfigError(
            f"`sayso dev` has no token for {name!r}.{did_you_mean(name, tokens)} "
            f"It knows: {', '.join(tokens)}."
        )
    return tokens[name]


def dev_folder(given: str | Path | None) -> Path:
    return Path(given or os.environ.get("SAYSO_DATA_DIR") or ".sayso").expanduser()


def _read(path: Path) -> _DevFile | None:
    try:
        data = json.loads(path.read_bytes())
        tokens = {name: token.strip() for name, token in data["tokens"].items()}
        people_file = Path(data["people_file"]) if data.get("people_file") else None
        return _DevFile(data["url"].strip(), data.get("default", "").strip(), tokens, people_file)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ConfigError(f"{path} is damaged. Restart `sayso dev` to write it again.") from None


def _checked_url(url: str) -> str:
    repair = "Write it like https://sayso.example.com or http://127.0.0.1:8000."
    if "@" in url:
        raise ConfigError(f"Sayso's address must not hold a user or password. {repair}")
    try:
        # Refuse a query or a fragment too.
        check_url(url.strip().replace("?", " ").replace("#", " "))
    except ValueError:
        raise ConfigError(f"Sayso's address {url!r} is not an HTTP URL. {repair}") from None
    return url.strip().rstrip("/")


def _checked_token(token: str) -> str:
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()) or " " in token:
        raise ConfigError(
            "The token has a space or a character that no token has. "
            "Use exactly what `sayso token create` printed."
        )
    return token
