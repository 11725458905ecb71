"""Sayso's per-user state folder, outside any project, and writing files there safely."""

import os
import stat
from pathlib import Path


def state_folder() -> Path:
    """Return Sayso's folder under the XDG state folder. It may not exist yet."""
    named = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (named if named.is_absolute() else Path.home() / ".local" / "state") / "sayso"


def write_whole(path: Path, content: bytes) -> None:
    """Replace a file atomically. An existing file keeps its mode, and a new file is private."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600)
    draft.write_bytes(content)
    if path.exists():
        draft.chmod(stat.S_IMODE(path.stat().st_mode))
    draft.replace(path)
