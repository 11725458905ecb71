"""Refusing to start on a config file that is a truncated copy of the last good file."""

import os
from typing import Any

from sayso.config import Config
from sayso.config.loading import FILE_NAMES
from sayso.config.reloading.truncation import Lines, Loss
from sayso.core.errors import ConfigError
from sayso.core.ids import digest
from sayso.ledger import Ledger

_VERSIONS = 50


async def require_whole(ledger: Ledger, config: Config) -> None:
    """Raise `ConfigError` if the file's end is missing, unless it is an earlier good version.

    Earlier versions are accepted so that a rollback works. A file that has lost only people or
    services is accepted too: it allows nothing new, and it looks exactly like a file whose last
    entry was deleted on purpose.

    This also raises if the process would start on the defaults because the `sayso.yaml` that was
    used with this ledger has gone from the working folder. The exception is a file that had nothing
    but names and plain allow rules.
    """
    if config.path is None and config.source.variables:  # These are the defaults.
        await _require_none_missing(ledger)
    if config.lines and (known := await ledger.changes.last_file(config.file_name)):
        lines = config.lines.sealed(ledger.values.digest_key)
        cut = lines.cut_from(before := Lines.model_validate(known["lines"]))
        if cut is None or cut.loss != Loss.MORE or _version(lines) in known["versions"]:
            return
        # A file that was rewritten while Sayso was stopped may simply lack its last line break.
        whole = lines.digests[:-1]
        begins_alike = whole == before.digests[: len(whole)] and (whole or not config.outline)
        if begins_alike or cut.is_placed:
            raise ConfigError(f"{config.path} may be half-written: {cut.advice}")


async def _require_none_missing(ledger: Ledger) -> None:
    for path in map(os.path.abspath, FILE_NAMES):
        known = await ledger.changes.last_file(path)
        if known and Loss.MORE in known["lines"]["losses"]:
            raise ConfigError(
                f"{path} was used with this ledger, and is gone, so its rules would not apply. "
                "Put it back. To start on the defaults, write only three dots in it: ..."
            )


async def note_whole(ledger: Ledger, config: Config) -> None:
    """Store digests of the current config file's lines, for `require_whole` at the next start."""
    if whole := config.lines:

        def update(known: Any) -> Any:
            lines = whole.sealed(ledger.values.digest_key)
            versions = dict.fromkeys([_version(lines), *(known["versions"] if known else ())])
            return {"lines": lines.model_dump(mode="json"), "versions": [*versions][:_VERSIONS]}

        await ledger.changes.note_file(config.file_name, update)


def _version(lines: Lines) -> str:
    return digest(lines.digests)[:16]
