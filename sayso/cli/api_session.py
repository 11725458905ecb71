"""What the commands that work through the HTTP API share: connecting, paging and exit codes."""

import asyncio
import logging
import shlex
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import TypeVar

from sayso.cli.terminal.printing import Printer, Tone
from sayso.client import Client
from sayso.client.connection import find_connection
from sayso.client.transport import retry_unavailable
from sayso.core.errors import Invalid
from sayso.core.runs.run import Page

T = TypeVar("T")

_PAGE = 200
_SILENT = logging.NullHandler()


class Status(IntEnum):
    """Exit codes. Typer has 2 for bad usage, and 130 for Ctrl-C."""

    DONE = 0
    FAILED = 1
    QUEUED = 3
    CANCELLED = 4


@dataclass(frozen=True)
class Session:
    """How a command reaches the API: its `--as` and its `--data-dir`."""

    name: str | None
    data_dir: Path | None

    def run(self, work: Callable[[Client], Awaitable[T]]) -> T:
        """Connect, run `work` with the client, and return what it returns."""
        found = find_connection(data_dir=self.data_dir, name=self.name)
        # Commands report outages themselves. The client's own warning would break up a prompt.
        logging.getLogger("sayso.client").addHandler(_SILENT)

        async def connected() -> T:
            async with Client(found.url, found.token) as client:
                return await work(client)

        try:
            return asyncio.run(connected())
        except UnicodeEncodeError as error:
            raise Invalid(f"Some text is not valid {error.encoding}: {error.reason}.") from None

    def command(self, *words: object) -> str:
        """Write a command to suggest, which reaches the same server as the same person."""
        options = {"--as": self.name, "--data-dir": self.data_dir}
        given = [f"{flag} {shlex.quote(str(value))}" for flag, value in options.items() if value]
        return " ".join(["sayso", *map(str, words), *given])


async def collect(read: Callable[..., Awaitable[Page[T]]], limit: int) -> Page[T]:
    """Read up to `limit` items, over as many pages as that takes."""
    items: list[T] = []
    cursor = None
    while True:
        page = await read(limit=min(limit - len(items), _PAGE), cursor=cursor)
        items, cursor = items + page.items, page.next_cursor
        if not cursor or len(items) >= limit:
            return page.but(items=items)


async def through_outages(
    read: Callable[[], Awaitable[T]], say: Callable[[str, Tone], None] | None = None
) -> T:
    """Retry a read until the API answers, and tell the user when an outage starts and ends."""
    tell, outages = say or Printer(err=True).say, []

    def warn(text: str) -> None:
        outages.append(text)
        tell(text, "yellow")

    found = await retry_unavailable(read, None, warn)
    if outages:
        tell("Connected again.", "dim")
    return found
