"""dev.json: how commands find a `sayso dev`, with its tokens and its config."""

import os
from pathlib import Path

from pydantic import Field

from sayso.core.base import Record
from sayso.core.ids import digest
from sayso.dev import locks
from sayso.runtime.settings import Settings


class Published(Record):
    url: str = ""
    temporal_address: str = ""
    default: str = ""
    tokens: dict[str, str] = Field(default_factory=dict)
    set_aside: dict[str, str] = Field(default_factory=dict)
    """The tokens of people in another config that has used this folder, such as the demo's."""
    public_url: str = ""
    config: Path | None = None
    ledger: str = ""
    """The digest of the ledger's address, which may hold a password."""


def read(folder: Path) -> Published:
    """Read the last start's file. A damaged one loses only tokens, and they are made again."""
    try:
        return Published.model_validate_json((folder / "dev.json").read_bytes())
    except (OSError, ValueError):
        return Published()


def running(settings: Settings) -> Published | None:
    """Find the `sayso dev` or `sayso demo` that is running on the ledger of these settings."""
    last = read(settings.data_dir)
    if last.ledger != digest(settings.ledger_url):
        return None
    # Trying the lock could make a `sayso dev` that is just starting fail, so ask after its holder.
    try:
        with (settings.data_dir / "dev.lock").open() as lock:
            pid = locks.holder(lock)
        if pid:
            os.kill(pid, 0)
    except OSError:
        return None
    return last if pid else None


def write(folder: Path, published: Published) -> None:
    """Write dev.json, which a reader sees whole or not at all."""
    draft = folder / "dev.json.new"
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600)
    draft.write_text(published.model_dump_json(indent=2) + "\n")
    draft.replace(folder / "dev.json")
