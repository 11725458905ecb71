"""Creating and locking the data folder of `sayso dev`, which only one process may use."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sayso.core.errors import ConfigError, Conflict
from sayso.dev import locks

log = logging.getLogger(__name__)
_OURS = (".gitignore", "dev.", "ledger.db", "shop.db", "temporal")


@contextmanager
def hold(folder: Path) -> Iterator[None]:
    """Create the folder if necessary, and lock out any other `sayso dev` during the block."""
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _adopt(folder)
            lock = stack.enter_context((folder / "dev.lock").open("a+"))
        except OSError as error:
            cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
            raise ConfigError(
                f"Cannot use {folder} as the data folder: {cause}. Choose another with --data-dir."
            ) from None
        if not locks.try_lock(lock):
            raise Conflict(
                f"Another `sayso dev` or `sayso demo` (process {locks.holder(lock)}) is using "
                f"{folder}. Stop it, or choose another folder with --data-dir."
            )
        locks.note_holder(lock, os.getpid())
        stack.callback(locks.note_holder, lock, None)
        yield


def _adopt(folder: Path) -> None:
    """Make the folder private and have Git ignore it, unless it holds the user's own files."""
    # With `--data-dir .` the folder is the user's whole project.
    if not all(entry.name.startswith(_OURS) for entry in folder.iterdir()):
        if not (folder / "dev.lock").exists():
            log.warning(
                "The data folder %s holds other files, so it was not made private or hidden "
                "from Git. Do not commit dev.json: it holds tokens.",
                folder.resolve(),
            )
        return
    folder.chmod(0o700)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n")
