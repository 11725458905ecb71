"""File locks. The operating system frees a lock when its holder dies, so none goes stale."""

import fcntl
from typing import IO


def try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def note_holder(file: IO[str], pid: int | None) -> None:
    file.seek(0)
    file.truncate()
    file.write("" if pid is None else str(pid))
    file.flush()


def holder(file: IO[str]) -> int | None:
    """Read the process id that `note_holder` wrote. It may be stale unless the file is locked."""
    file.seek(0)
    text = file.read().strip()
    return int(text) if text.isdecimal() and int(text) > 1 else None
