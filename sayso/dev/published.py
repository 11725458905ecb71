"""dev.json: how commands find a `sayso dev`, its tokens and its config."""

import os
from pathlib import Path

from pydantic import Field

from sayso.client.own_files import write_whole
from sayso.core.base import Record
from sayso.core.ids import digest
from sayso.dev import locks
from sayso.runtime.settings import Settings


class People(Record):
    """The file of people's tokens. These can approve, so the file is outside the project."""

    url: str = ""
    """The only address to send these tokens to, even if dev.json is later changed."""
    tokens: dict[str, str] = Field(default_factory=dict)
    set_aside: dict[str, str] = Field(default_factory=dict)
    """The tokens of people in another config that has used this folder, such as the demo's."""


class Published(Record):
    """The contents of dev.json."""

    url: str = ""
    temporal_address: str = ""
    default: str = ""
    """The person whom commands act as unless they are told otherwise."""
    tokens: dict[str, str] = Field(default_factory=dict)
    """The services' tokens, which cannot approve."""
    set_aside: dict[str, str] = Field(default_factory=dict, exclude=True)
    """People's tokens that release 0.2.0 kept here. They are read only to be revoked."""
    people_file: Path | None = None
    public_url: str = ""
    config: Path | None = None
    ledger: str = ""
    """A digest of the ledger's URL. The URL itself is not stored, as it may hold a password."""

    def acts_as(self, name: str) -> bool:
        """Tell whether commands find a token for this person or service."""
        people = read_people(self.people_file).tokens if self.people_file else {}
        return name in self.tokens or name in people


def read(folder: Path) -> Published:
    """Read dev.json. A missing or damaged file counts as empty, and tokens are made again."""
    try:
        return Published.model_validate_json((folder / "dev.json").read_bytes())
    except (OSError, ValueError):
        return Published()


def read_people(file: Path) -> People:
    try:
        return People.model_validate_json(file.read_bytes())
    except (OSError, ValueError):
        return People()


def running(settings: Settings) -> Published | None:
    """Find the `sayso dev` or `sayso demo` that is running on the ledger of these settings."""
    last = read(settings.data_dir)
    if last.ledger != digest(settings.ledger_url):
        return None
    # Check that the process named in the lock file is alive. Testing the lock itself would take it
    # for a moment, and could make a `sayso dev` that is starting fail.
    try:
        with (settings.data_dir / "dev.lock").open() as lock:
            pid = locks.holder(lock)
        if pid:
            os.kill(pid, 0)
    except OSError:
        return None
    return last if pid else None


def write(folder: Path, published: Published, people: People) -> None:
    """Write the people's file, and then dev.json, which names it."""
    assert published.people_file
    for path, record in ((published.people_file, people), (folder / "dev.json", published)):
        write_whole(path, record.model_dump_json(indent=2).encode() + b"\n")
